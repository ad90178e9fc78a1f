#include "msg/async/rdma/Handshake.h"

#include <fmt/core.h>

#include "msg/async/rdma/LinkSocket.h"
#include "msg/async/rdma/PlainSocket.h"

namespace msgr::rdma {

Handshake::Handshake(Site& site)
    : site_(site),
      deadline_(site.worker().make_timer([this] { on_deadline(); })),
      finisher_(site.worker().make_deferred([this] { on_finished(); })) {}

Handshake::~Handshake() {
  if (link_) {
    link_->close();
  }
}

void Handshake::set_deadline(Duration timeout) { deadline_->set(site_.worker().now() + timeout); }

void Handshake::on_deadline() {
  finish({Errc::timed_out,
          channel_
              ? fmt::format("{} sent no RDMA hello in time; check that it runs msgr",
                            peer_.to_string())
              : fmt::format("{} answers over TCP, but no RDMA packet got through in time; check "
                            "the fabric, the MTUs, and that firewalls pass UDP port 4791",
                            peer_.to_string())});
}

void Handshake::prove_path() {
  link_->prove_path(std::move(channel_),
                    [this] { finish(link_->was_opened() ? Error() : link_->error()); });
}

void Handshake::finish(Error error) {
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

Dial::Dial(Site& site, const DialOptions& options, bool probe, Callback<void(Outcome)> done)
    : Handshake(site),
      flags_((options.daemon ? Hello::daemon : 0) | (probe ? Hello::probe : 0)),
      done_(std::move(done)) {
  peer_ = options.peer;
  channel_ = std::make_unique<SideChannel>(site.stack().tcp->connect(site.worker(), options),
                                           static_cast<Listener&>(*this));
}

void Dial::on_channel_open() {
  reached_peer_ = true;
  const StackState& stack = site_.stack();
  set_deadline(stack.automatic ? stack.settings.path_timeout : stack.settings.handshake_timeout);
  Result<std::shared_ptr<Link>> link = site_.create_link(channel_->local(), std::nullopt, false);
  if (!link) {
    channel_->close();
    finish(link.error());
    return;
  }
  link_ = *std::move(link);
  link_->hello().flags |= flags_;
  channel_->send(link_->hello());
}

void Dial::on_record(const Record& record) {
  const auto* hello = std::get_if<Hello>(&record);
  if (hello == nullptr) {
    channel_->close();
    finish(std::get<Refusal>(record).to_error(peer_.to_string()));
  } else if (Error error = link_->connect(*hello, *channel_, true)) {
    finish(std::move(error));
  } else {
    prove_path();
  }
}

void Dial::on_foreign_bytes() {
  channel_->close();
  finish({Errc::stack_mismatch, site_.stack().automatic
                                    ? peer_.to_string() + " speaks only TCP"
                                    : peer_.to_string() +
                                          " speaks only TCP, and ms_type here is async+rdma; use "
                                          "async+auto, or the same ms_type at both ends"});
}

void Dial::on_finished() {
  const auto done = std::move(done_);
  done({error_ ? nullptr : std::move(link_), error_, reached_peer_});
}

// Accepting

void Acceptance::start(std::unique_ptr<ConnectedSocket> tcp, Done done) {
  done_ = std::move(done);
  channel_ = std::make_unique<SideChannel>(std::move(tcp), static_cast<Listener&>(*this));
  peer_ = channel_->peer();
  set_deadline(site_.stack().settings.handshake_timeout);
}

Error Acceptance::answer(const Hello& hello) {
  Result<std::shared_ptr<Link>> link =
      site_.create_link(channel_->local(), hello.fabric, !hello.has(Hello::daemon));
  if (!link) {
    return link.error();
  }
  link_ = *std::move(link);
  if (Error error = link_->connect(hello, *channel_, false)) {
    return error;
  }
  probe_ = hello.has(Hello::probe);
  channel_->send(link_->hello());
  prove_path();
  return {};
}

void Acceptance::on_record(const Record& record) {
  heard_ = true;
  const auto* hello = std::get_if<Hello>(&record);
  if (Error error = hello != nullptr ? answer(*hello)
                                     : std::get<Refusal>(record).to_error(peer_.to_string())) {
    finish(std::move(error));
  }
}

void Acceptance::on_foreign_bytes() {
  heard_ = true;
  finish(site_.stack().automatic
             ? Error()
             : Error(Errc::stack_mismatch,
                     "the dialler speaks TCP, and the listener's ms_type is async+rdma; use "
                     "async+auto, or the same ms_type at both ends"));
}

void Acceptance::on_finished() {
  std::unique_ptr<ConnectedSocket> socket;
  if (error_) {
    // Under async+auto the dialler falls back, and it is the one to say so.
    const bool routine = site_.stack().automatic || error_.code() == Errc::connection_lost;
    site_.stack().log.write(
        routine ? LogLevel::debug : LogLevel::warning,
        "no RDMA connection from " + peer_.to_string() + ": " + error_.message());
  } else if (!link_) {
    socket = std::make_unique<PlainSocket>(site_, std::move(channel_));
  } else if (!probe_) {
    socket = std::make_unique<LinkSocket>(std::move(link_));
  }
  const Done done = std::move(done_);
  done(std::move(socket));
}

}  // namespace msgr::rdma
