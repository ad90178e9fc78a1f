#include "msg/async/select/DialledSocket.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace msgr::selection {

void DialledSocket::start(SocketEvents& events) {
  user_ = &events;
  if (!closed_) {
    try_next();
  }
}

const Choice* DialledSocket::current() const {
  return skipped_.size() < choices_.list.size() ? &choices_.list[skipped_.size()] : nullptr;
}

std::optional<std::string> DialledSocket::reason_to_skip(const Choice& choice) const {
  if (choice.candidate == nullptr) {
    return choice.why_unavailable;
  }
  if (auto detour = choice.history->detour(options_.peer, worker_.now())) {
    return std::move(detour->reason);
  }
  if (const Error error = choice.candidate->check_host()) {
    choice.history->host_unfit(error);
    return error.message();
  }
  const Error error = choice.candidate->check_peer(options_.peer, {});
  return error ? std::optional(error.message()) : std::nullopt;
}

void DialledSocket::try_next() {
  while (const Choice* choice = current()) {
    std::optional<std::string> reason =
        choices_.falls_back ? reason_to_skip(*choice) : std::nullopt;
    if (!reason) {
      dial_ = std::make_unique<ChannelDial>(
          choices_, worker_, *choice, options_, false,
          [this](ChannelSetUp::Outcome outcome) { on_dialled(std::move(outcome)); });
      return;
    }
    skipped_.push_back({choice->name, *std::move(reason)});
  }
  use(choices_.tcp->connect(worker_, options_));
}

void DialledSocket::on_dialled(ChannelSetUp::Outcome outcome) {
  dial_.reset();
  const Choice& choice = choices_.list[skipped_.size()];
  Error& error = outcome.error;
  if (!outcome.socket && !error) {
    error = {Errc::io_error, "the dial of " + choice.name + " gave neither a socket nor an error"};
  }
  if (outcome.socket) {
    if (choice.history) {
      choice.history->set_up_worked(options_.peer);
    }
    use(std::move(outcome.socket));
  } else if (choices_.falls_back && outcome.reached_peer) {
    choice.history->set_up_failed(options_.peer, error, worker_.now());
    skipped_.push_back({choice.name, error.message()});
    try_next();
  } else {
    if (error.code() == Errc::stack_mismatch) {
      error = {error.code(), fmt::format("{}, and ms_type here is {}; use async+auto, or the same "
                                         "ms_type at both ends",
                                         error.message(), choice.name)};
    }
    close();
    user_->on_closed(std::move(error));
  }
}

void DialledSocket::use(std::unique_ptr<ConnectedSocket> socket) {
  const bool may_probe =
      std::ranges::any_of(std::span(choices_.list).first(skipped_.size()),
                          [](const Choice& choice) { return choice.candidate != nullptr; });
  inner_ = std::move(socket);
  inner_->start(may_probe ? *this : *user_);
  inner_->set_receiving(receiving_);
  if (!destination_.empty()) {
    inner_->receive_into(std::move(destination_));
  }
  if (shut_down_) {
    inner_->shutdown();
  }
}

// The way back

void DialledSocket::watch_for_better_path() {
  wants_better_path_ = true;
  start_probing();
}

void DialledSocket::on_connected() {
  connected_ = true;
  start_probing();
  user_->on_connected();
}

void DialledSocket::start_probing() {
  if (!wants_better_path_ || !connected_ || closed_ || !probers_.empty()) {
    return;
  }
  for (const Choice& choice : std::span(choices_.list).first(skipped_.size())) {
    if (choice.candidate != nullptr) {
      probers_.emplace_back(choices_, worker_, choice, options_, inner_->info().local,
                            [this] { user_->on_better_path(); });
    }
  }
}

void DialledSocket::on_closed(Error reason) {
  stop_dialling();
  user_->on_closed(std::move(reason));
}

// Passing calls on

void DialledSocket::send(BufferList& bytes) {
  if (inner_) {
    inner_->send(bytes);
  }
}

void DialledSocket::receive_into(BufferList destination) {
  if (inner_) {
    inner_->receive_into(std::move(destination));
  } else if (!closed_) {
    destination_ = std::move(destination);
  }
}

void DialledSocket::set_receiving(bool receiving) {
  receiving_ = receiving;
  if (inner_) {
    inner_->set_receiving(receiving);
  }
}

void DialledSocket::shutdown() {
  shut_down_ = true;
  if (inner_) {
    inner_->shutdown();
  }
}

void DialledSocket::stop_dialling() {
  closed_ = true;
  dial_.reset();
  probers_.clear();
}

void DialledSocket::close() {
  stop_dialling();
  destination_.clear();
  if (inner_) {
    inner_->close();
  }
}

void DialledSocket::on_session_ready(const SessionHints& hints) {
  if (inner_) {
    inner_->on_session_ready(hints);
  }
}

SocketInfo DialledSocket::info() const {
  SocketInfo info = inner_ ? inner_->info() : SocketInfo{.peer = options_.peer};
  info.skipped_stacks = skipped_;
  info.stack_reason = current() == nullptr ? summarise(skipped_) : "";
  return info;
}

}  // namespace msgr::selection
