#include "msg/rpc/Channel.h"

#include "msg/rpc/Caller.h"
#include "msg/rpc/StreamTable.h"

namespace msgr {

CallId Channel::start(const MessageHeader& header, Bytes body, BufferList&& data,
                      const CallOptions& options,
                      std::unique_ptr<detail::ReplyHandler> handler) const {
  return caller_->start(header, body, std::move(data), options, options_, std::move(handler));
}

void Channel::cancel(CallId call) const { caller_->cancel(call); }

ConnectionRef Channel::connection() const { return caller_->connection(); }

Stream Channel::open(const MessageHeader& header, Bytes body, const StreamOptions& options) const {
  const std::shared_ptr<detail::RpcShared>& shared = caller_->shared();
  MessagePtr open = detail::wire::make_with_body(detail::wire::kStreamOpen, shared->take_id_block(),
                                                 header, {}, body);
  open->priority = options.priority;
  const ConnectionRef connection = caller_->live_connection();
  return detail::part_of<detail::StreamTable>(*connection, *connection, shared)
      .open(connection, std::move(open), options);
}

}  // namespace msgr
