#include "msg/async/select/ChannelSetUp.h"

namespace msgr::selection {

ChannelSetUp::ChannelSetUp(Choices& choices, Worker& worker, std::unique_ptr<ConnectedSocket> tcp,
                           Done done)
    : choices_(choices),
      worker_(worker),
      peer_(tcp->info().peer),
      step_(worker.make_deferred([this] { step(); })),
      deadline_(worker.make_timer([this] { on_deadline(); })),
      done_(std::move(done)),
      channel_(std::make_unique<PeekedSocket>(choices, worker, std::move(tcp), *step_)) {}

void ChannelSetUp::step() {
  if (outcome_) {
    attempt_.reset();
    const Done done = std::move(done_);
    done(std::move(*outcome_));
    return;
  }
  if (channel_ && channel_->has_opened()) {
    on_channel_news();
  }
  if (channel_ && channel_->end()) {
    finish(channel_->end());
  }
}

std::unique_ptr<ConnectedSocket> ChannelSetUp::take_channel(bool as_plain_tcp) {
  channel_->hand_over(as_plain_tcp);
  return std::move(channel_);
}

void ChannelSetUp::on_deadline() {
  Error error = attempt_ ? attempt_->on_timeout() : Error();
  finish(error ? std::move(error)
               : Error(Errc::timed_out, peer_.to_string() + " did not finish the set-up in time"));
  // If it could still succeed in this turn, its socket would be destroyed within its own event.
  attempt_.reset();
}

Candidate::Done ChannelSetUp::finisher() {
  return [this](Result<std::unique_ptr<ConnectedSocket>> result) { finish(std::move(result)); };
}

void ChannelSetUp::finish(Result<std::unique_ptr<ConnectedSocket>> result) {
  if (outcome_) {
    return;
  }
  outcome_ = Outcome{.socket = result ? std::move(*result) : nullptr,
                     .error = result.error(),
                     .reached_peer = !channel_ || channel_->has_opened()};
  deadline_->cancel();
  step_->schedule();
}

ChannelDial::ChannelDial(Choices& choices, Worker& worker, const Choice& choice,
                         const DialOptions& options, bool probe, Done done)
    : ChannelSetUp(choices, worker, choices.tcp->connect(worker, options), std::move(done)),
      choice_(choice),
      options_(options),
      probe_(probe) {}

void ChannelDial::on_channel_news() {
  set_deadline(choices_.falls_back ? choice_.traits.dial_timeout : choices_.handshake_timeout);
  // The socket keeps this, so it must not refer to the set-up.
  auto on_path_failed = [history = choice_.history.get(), &worker = worker_,
                         peer = options_.peer](const Error& error) {
    if (history != nullptr) {
      history->path_died(peer, error, worker.now());
    }
  };
  attempt_ = choice_.candidate->dial(
      worker_, take_channel(false),
      {.dial = options_, .probe = probe_, .on_path_failed = on_path_failed}, finisher());
}

ChannelAccept::ChannelAccept(Choices& choices, Worker& worker, std::unique_ptr<ConnectedSocket> tcp,
                             Done done)
    : ChannelSetUp(choices, worker, std::move(tcp), std::move(done)) {
  set_deadline(choices.handshake_timeout);
}

void ChannelAccept::on_channel_news() {
  const std::string_view peeked = channel_->peeked();
  bool undecided = false;
  for (const Choice& choice : choices_.list) {
    if (choice.candidate == nullptr) {
      continue;
    }
    if (!choices_.falls_back || peeked.starts_with(choice.traits.hello_prefix)) {
      attempt_ = choice.candidate->accept(worker_, take_channel(false), finisher());
      return;
    }
    undecided = undecided || choice.traits.hello_prefix.starts_with(peeked);
  }
  if (undecided) {
    channel_->peek_more();
  } else {
    finish(take_channel(true));
  }
}

}  // namespace msgr::selection
