#include "msg/async/rdma/setup/Negotiation.h"

#include <fmt/core.h>

#include "msg/async/rdma/setup/PlainSocket.h"
#include "msg/async/rdma/stream/EndpointSocket.h"

namespace msgr::rdma {

Negotiation::Negotiation(WorkerContext& worker_context)
    : worker_context_(worker_context),
      deadline_(worker_context.worker().make_timer([this] { on_deadline(); })),
      finisher_(worker_context.worker().make_deferred([this] { on_finished(); })) {}

Negotiation::~Negotiation() {
  if (endpoint_) {
    endpoint_->close();
  }
}

void Negotiation::set_deadline(Duration timeout) {
  deadline_->set(worker_context_.worker().now() + timeout);
}

void Negotiation::on_deadline() {
  finish({Errc::timed_out,
          channel_
              ? fmt::format("{} sent no RDMA hello in time; check that it runs msgr",
                            peer_.to_string())
              : fmt::format("{} answers over TCP, but no RDMA packet got through in time; check "
                            "the fabric, the MTUs, and that firewalls pass UDP port 4791",
                            peer_.to_string())});
}

void Negotiation::prove_path() {
  endpoint_->prove_path(std::move(channel_),
                        [this] { finish(endpoint_->was_opened() ? Error() : endpoint_->error()); });
}

void Negotiation::finish(Error error) {
  if (std::exchange(finished_, true)) {
    return;
  }
  error_ = std::move(error);
  if (error_ && channel_) {
    channel_->send(Refusal::from(error_));
    channel_->close();
  }
  deadline_->cancel();
  finisher_->schedule();
}

// Dialling

Dial::Dial(WorkerContext& worker_context, const DialOptions& options, bool probe,
           Callback<void(Outcome)> done)
    : Negotiation(worker_context),
      flags_((options.daemon ? QueuePairHello::daemon : 0) | (probe ? QueuePairHello::probe : 0)),
      done_(std::move(done)) {
  peer_ = options.peer;
  channel_ = std::make_unique<SideChannel>(
      worker_context.stack().tcp->connect(worker_context.worker(), options),
      static_cast<Listener&>(*this));
}

void Dial::on_channel_open() {
  reached_peer_ = true;
  const StackState& stack = worker_context_.stack();
  set_deadline(stack.automatic ? stack.settings.path_timeout : stack.settings.handshake_timeout);
  Result<std::shared_ptr<Endpoint>> endpoint =
      worker_context_.create_link(channel_->local(), std::nullopt, false);
  if (!endpoint) {
    channel_->close();
    finish(endpoint.error());
    return;
  }
  endpoint_ = *std::move(endpoint);
  endpoint_->hello().flags |= flags_;
  channel_->send(endpoint_->hello());
}

void Dial::on_record(const Record& record) {
  const auto* hello = std::get_if<QueuePairHello>(&record);
  if (hello == nullptr) {
    channel_->close();
    finish(std::get<Refusal>(record).to_error(peer_.to_string()));
  } else if (Error error = endpoint_->connect(*hello, *channel_, true)) {
    finish(std::move(error));
  } else {
    prove_path();
  }
}

void Dial::on_foreign_bytes() {
  channel_->close();
  finish({Errc::stack_mismatch, worker_context_.stack().automatic
                                    ? peer_.to_string() + " speaks only TCP"
                                    : peer_.to_string() +
                                          " speaks only TCP, and ms_type here is async+rdma; use "
                                          "async+auto, or the same ms_type at both ends"});
}

void Dial::on_finished() {
  const auto done = std::move(done_);
  done({error_ ? nullptr : std::move(endpoint_), error_, reached_peer_});
}

// Accepting

void Acceptance::start(std::unique_ptr<ConnectedSocket> tcp, Done done) {
  done_ = std::move(done);
  channel_ = std::make_unique<SideChannel>(std::move(tcp), static_cast<Listener&>(*this));
  peer_ = channel_->peer();
  set_deadline(worker_context_.stack().settings.handshake_timeout);
}

Error Acceptance::answer(const QueuePairHello& hello) {
  Result<std::shared_ptr<Endpoint>> endpoint = worker_context_.create_link(
      channel_->local(), hello.fabric, !hello.has(QueuePairHello::daemon));
  if (!endpoint) {
    return endpoint.error();
  }
  endpoint_ = *std::move(endpoint);
  if (Error error = endpoint_->connect(hello, *channel_, false)) {
    return error;
  }
  probe_ = hello.has(QueuePairHello::probe);
  channel_->send(endpoint_->hello());
  prove_path();
  return {};
}

void Acceptance::on_record(const Record& record) {
  heard_ = true;
  const auto* hello = std::get_if<QueuePairHello>(&record);
  if (Error error = hello != nullptr ? answer(*hello)
                                     : std::get<Refusal>(record).to_error(peer_.to_string())) {
    finish(std::move(error));
  }
}

void Acceptance::on_foreign_bytes() {
  heard_ = true;
  finish(worker_context_.stack().automatic
             ? Error()
             : Error(Errc::stack_mismatch,
                     "the dialler speaks TCP, and the listener's ms_type is async+rdma; use "
                     "async+auto, or the same ms_type at both ends"));
}

void Acceptance::on_finished() {
  std::unique_ptr<ConnectedSocket> socket;
  if (error_) {
    // Under async+auto the dialler falls back, and it is the one to say so.
    const bool routine =
        worker_context_.stack().automatic || error_.code() == Errc::connection_lost;
    worker_context_.stack().log.write(
        routine ? LogLevel::debug : LogLevel::warning,
        "no RDMA connection from " + peer_.to_string() + ": " + error_.message());
  } else if (!endpoint_) {
    socket = std::make_unique<PlainSocket>(worker_context_, std::move(channel_));
  } else if (!probe_) {
    socket = std::make_unique<EndpointSocket>(std::move(endpoint_));
  }
  const Done done = std::move(done_);
  done(std::move(socket));
}

}  // namespace msgr::rdma
