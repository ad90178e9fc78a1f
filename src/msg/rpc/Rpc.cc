#include "msg/rpc/Rpc.h"

#include <fmt/core.h>

#include "msg/rpc/Callee.h"
#include "msg/rpc/Caller.h"
#include "msg/rpc/StreamTable.h"

namespace msgr {
namespace {

using detail::Callee;
using detail::Caller;
using detail::find_part;
using detail::part_of;
using detail::StreamTable;
namespace wire = detail::wire;

/// On the worker. Stops at the first caller for which `visit` returns true.
bool until_claimed(const Connection& connection, auto visit) {
  const auto* callers = find_part<detail::Callers>(connection);
  return callers != nullptr &&
         std::ranges::any_of(callers->enlisted, [&](const auto& one) { return visit(*one); });
}

void tell_callers(const Connection& connection, void (Caller::*event)()) {
  until_claimed(connection, [event](Caller& caller) {
    (caller.*event)();
    return false;
  });
}

void flush_outbox(const Connection& connection) {
  if (auto* outbox = find_part<detail::Outbox>(connection)) {
    outbox->flush();
  }
}

/// On the worker.
void resume_senders(const Connection& connection, void (Caller::*event)()) {
  flush_outbox(connection);
  tell_callers(connection, event);
  if (auto* streams = find_part<StreamTable>(connection)) {
    streams->resume();
  }
}

/// The connection, which holds the task, outlives it.
void resume_senders_later(Connection& connection) {
  connection.post([&connection] { resume_senders(connection, &Caller::resume); });
}

void take_failure(Message& message, const std::shared_ptr<detail::RpcShared>& shared) {
  Connection& connection = *message.connection();
  const CallId id = wire::id_of(message.tid);
  const wire::Failure failure = wire::read_failure(message);
  const bool claimed =
      until_claimed(connection, [&](Caller& caller) { return caller.on_failure(id, failure); });
  // Our cancellation came before the callee began to keep the call's place.
  if (!claimed && failure.verdict == wire::Verdict::busy) {
    outbox_of(connection, shared).send_notice(wire::make_cancel(id, 0), message.session());
  }
}

template <typename Value>
const Value* find_in(const std::map<uint16_t, Value>& map, const MessageHeader& header) {
  const auto found = map.find(wire::label_of(header.tid));
  return found == map.end() ? nullptr : &found->second;
}

}  // namespace

/// Constant once a messenger has started.
struct Rpc::Methods {
  std::map<uint16_t, detail::Method<detail::ArrivedCall>> fast;
  std::map<uint16_t, detail::Method<detail::ArrivedCall>> queued;
  std::map<uint16_t, detail::StreamMethod> streams;
  std::vector<std::string> warnings;
  std::atomic<bool> in_use = false;

  void check_unused() const {
    if (in_use) {
      throw std::logic_error("an Rpc's handlers must be added before Messenger::start()");
    }
  }

  void warn_of_second(std::string_view what, uint16_t type) {
    warnings.push_back(fmt::format(
        "two handlers were added for {} of type {:#x}; only the later one is used", what, type));
  }
};

Rpc::Rpc(const RpcOptions& options)
    : methods_(std::make_unique<Methods>()),
      shared_(std::make_shared<detail::RpcShared>(options)) {}

Rpc::~Rpc() = default;

void Rpc::add(uint16_t type, detail::Method<detail::ArrivedCall> method, bool fast) {
  methods_->check_unused();
  if (methods_->fast.erase(type) + methods_->queued.erase(type) != 0) {
    methods_->warn_of_second("calls", type);
  }
  (fast ? methods_->fast : methods_->queued)[type] = std::move(method);
}

void Rpc::add(uint16_t type, detail::Method<Stream> method, const StreamOptions& options) {
  methods_->check_unused();
  if (methods_->streams.contains(type)) {
    methods_->warn_of_second("streams", type);
  }
  methods_->streams[type] = {std::move(method), options};
}

Channel Rpc::channel(const ConnectionRef& connection, const ChannelOptions& options) {
  if (!connection) {
    throw std::invalid_argument("Rpc::channel() needs a connection, and was given null");
  }
  if (!connection->messenger_answers_calls()) {
    throw std::invalid_argument(
        "Rpc::channel() needs the Rpc among the messenger's dispatchers; call "
        "add_dispatcher_head(rpc) before start()");
  }
  return {Caller::of(connection, shared_), options};
}

bool Rpc::ms_answers_calls() const {
  methods_->in_use = true;
  return true;
}

std::vector<std::string> Rpc::ms_setup_warnings() const { return methods_->warnings; }

/// All but the requests for queued handlers, so that answers do not need the dispatch thread.
bool Rpc::ms_can_fast_dispatch(const MessageHeader& header) const {
  return header.type >= kFirstRpcType &&
         (header.type != wire::kRequest || find_in(methods_->queued, header) == nullptr);
}

void Rpc::ms_fast_dispatch(MessagePtr message) {
  // The messenger keeps it alive, even if a handler frees the message.
  Connection& connection = *message->connection();

  switch (message->type) {
    case wire::kRequest: {
      const auto* method = find_in(methods_->fast, *message);
      return part_of<Callee>(connection, connection, shared_)
          .serve(std::move(message), method, false);
    }
    case wire::kReply:
      until_claimed(connection, [&](Caller& caller) { return caller.on_reply(*message); });
      return;
    case wire::kFailure:
      return take_failure(*message, shared_);
    case wire::kCancel:
      return part_of<Callee>(connection, connection, shared_).on_cancel(*message);
    case wire::kStreamOpen:
      return part_of<StreamTable>(connection, connection, shared_)
          .accept(*message, find_in(methods_->streams, *message));
    default:
      // The window bounds a stream, so a slow reader never makes a throttle stop the connection.
      message->release_throttle();
      if (auto* streams = find_part<StreamTable>(connection)) {
        streams->on_message(*message);
      }
  }
}

bool Rpc::ms_dispatch(MessagePtr& message) {
  if (message->type != wire::kRequest) {
    return false;
  }
  const ConnectionRef connection = message->connection();
  const auto* method = find_in(methods_->queued, *message);
  part_of<Callee>(*connection, *connection, shared_).serve(std::move(message), method, true);
  return true;
}

void Rpc::ms_handle_fast_connect(const ConnectionRef& connection) {
  resume_senders(*connection, &Caller::on_ready);
}

void Rpc::ms_handle_fast_accept(const ConnectionRef& connection) {
  ms_handle_fast_connect(connection);
}

void Rpc::ms_handle_fast_peer_leaving(const ConnectionRef& connection) {
  tell_callers(*connection, &Caller::on_ready);  // They find that no request may go out.
}

bool Rpc::ms_has_work_on(const ConnectionRef& connection, bool receiving) {
  const auto is_busy = [](auto* part) { return part != nullptr && part->has_work(); };
  return is_busy(find_part<Callee>(*connection)) ||
         is_busy(find_part<detail::Outbox>(*connection)) ||
         (receiving && (until_claimed(*connection, std::mem_fn(&Caller::has_work)) ||
                        is_busy(find_part<StreamTable>(*connection))));
}

void Rpc::ms_handle_refused(const ConnectionRef& connection, const Error& /*reason*/) {
  resume_senders_later(*connection);
}

void Rpc::ms_handle_fast_send_room(const ConnectionRef& connection) {
  resume_senders_later(*connection);
}

void Rpc::ms_handle_fast_unsent(const ConnectionRef& connection, uint64_t tag) {
  if (wire::label_of(tag) == wire::kRequestTag) {
    until_claimed(*connection,
                  [tag](Caller& caller) { return caller.on_unsent(wire::id_of(tag)); });
  }
}

void Rpc::ms_handle_fast_remote_reset(const ConnectionRef& connection) {
  flush_outbox(*connection);
  tell_callers(*connection, &Caller::on_peer_restart);
  if (auto* callee = find_part<Callee>(*connection)) {
    callee->on_session_end();
  }
  if (auto* streams = find_part<StreamTable>(*connection)) {
    streams->on_peer_restart();
  }
}

void Rpc::ms_handle_fast_close(const ConnectionRef& connection, const Error& reason) {
  if (auto* callers = find_part<detail::Callers>(*connection)) {
    for (const std::shared_ptr<Caller>& caller : std::exchange(callers->enlisted, {})) {
      caller->on_close(reason);
    }
  }
  if (auto* callee = find_part<Callee>(*connection)) {
    callee->on_session_end();
  }
  if (auto* streams = find_part<StreamTable>(*connection)) {
    streams->on_close(reason);
  }
  flush_outbox(*connection);
}

}  // namespace msgr
