#include "msg/rpc/StreamTable.h"

#include <fmt/core.h>

namespace msgr::detail {

Stream StreamTable::open(const ConnectionRef& connection, MessagePtr open,
                         const StreamOptions& options) {
  const auto stream = std::make_shared<StreamState>(static_cast<Owner&>(*this), connection,
                                                    std::move(open), options);
  // A task that is accepted runs before the connection reports its end.
  if (!connection->post([this, stream] {
        opened_[stream->incoming_tid()] = stream;
        stream->resume();
      })) {
    stream->never_open(reason_to_refuse_tasks(*connection));
  }
  return Stream(stream);
}

void StreamTable::accept(Message& open, const StreamMethod* method) {
  const MessageHeader header = wire::header_of_body(open);
  if (method == nullptr) {
    return refuse(open,
                  {Errc::no_such_method,
                   fmt::format("the peer has no handler for streams of type {:#x}", header.type)});
  }
  if (accepted_.size() >= max_accepted_) {
    return refuse(
        open, {Errc::over_limit,
               fmt::format("the peer is at its max_streams_per_connection ({})", max_accepted_)});
  }
  const auto state =
      std::make_shared<StreamState>(static_cast<Owner&>(*this), open, method->options);
  if (!accepted_.emplace(state->incoming_tid(), state).second) {
    return refuse(open, {Errc::protocol_error, "a stream with that id is open already"});
  }
  // The Stream moves on only if the body decodes. Otherwise it is dropped after the abort.
  Stream stream(state);
  if (Error error = method->handle(header, wire::front_of(open), std::move(stream))) {
    state->abort(std::move(error));
  }
}

void StreamTable::refuse(const Message& open, Error reason) {
  const uint64_t tid = wire::make_tid(wire::kFromAcceptor, wire::id_of(open.tid));
  outbox_.send_notice(
      wire::make_failure(wire::kStreamAbort, tid, open.priority, {.error = std::move(reason)}),
      open.session());
}

void StreamTable::on_message(Message& message) {
  const auto& streams = wire::label_of(message.tid) == wire::kFromOpener ? accepted_ : opened_;
  // A message for a stream that has ended here was on its way by then.
  if (const auto found = streams.find(message.tid); found != streams.end()) {
    found->second->on_message(message);
  }
}

void StreamTable::on_finished(uint64_t tid) {
  (wire::label_of(tid) == wire::kFromOpener ? accepted_ : opened_).erase(tid);
}

std::vector<std::shared_ptr<StreamState>> StreamTable::all() const {
  std::vector<std::shared_ptr<StreamState>> streams;
  for (const auto* table : {&opened_, &accepted_}) {
    for (const auto& [tid, stream] : *table) {
      streams.push_back(stream);
    }
  }
  return streams;
}

void StreamTable::resume() {
  std::vector<std::shared_ptr<StreamState>> streams = all();
  // Grants go before any chunks, or one direction could starve the other.
  for (const std::shared_ptr<StreamState>& stream : streams) {
    stream->resume_grant();
  }
  // They take turns to go first, since the first may take all the room.
  if (!streams.empty()) {
    std::ranges::rotate(streams,
                        streams.begin() + static_cast<ptrdiff_t>(++turn_ % streams.size()));
  }
  for (const std::shared_ptr<StreamState>& stream : streams) {
    stream->resume();
  }
}

void StreamTable::on_peer_restart() {
  for (const std::shared_ptr<StreamState>& stream : all()) {
    stream->on_peer_restart();
  }
}

void StreamTable::on_close(const Error& reason) {
  for (const std::shared_ptr<StreamState>& stream : all()) {
    stream->on_close(reason);
  }
}

}  // namespace msgr::detail
