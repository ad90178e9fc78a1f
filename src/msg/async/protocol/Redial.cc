#include "msg/async/protocol/Redial.h"

#include <algorithm>

#include "msg/os/Assert.h"

namespace msgr::protocol {
namespace {

/// A peer that accepts and then hangs up at once is redialled with a pause after this many times.
constexpr unsigned kMaxUselessSockets = 8;

TimePoint after(TimePoint now, Duration wait) {
  return now + std::min(wait, TimePoint::max() - now);
}

}  // namespace

Redial::Action Redial::begin(TimePoint now) {
  MSGR_ASSERT(state_ == State::idle || state_ == State::standby);
  start_round(now);
  return dial(now);
}

Redial::Action Redial::on_fault(Recovery recovery, bool told_to_wait, TimePoint now,
                                uint64_t random) {
  if (recovery == Recovery::standby) {
    state_ = State::standby;
    standby_since_ = now;
    set_end_of_standby();
    return Action::stand_by;
  }
  if (recovery == Recovery::redial) {
    start_round(now);
    const bool pause = ++useless_sockets_ > kMaxUselessSockets;
    return pause && limits_.initial_backoff != Duration::zero()
               ? back_off(limits_.initial_backoff, now, random)
               : dial(now);
  }
  MSGR_ASSERT(recovery == Recovery::back_off && state_ == State::dialling);
  has_failed_ = true;
  dial_owed_ |= told_to_wait;
  backoff_ = std::min(std::max(2 * backoff_, limits_.initial_backoff), limits_.max_backoff);
  return back_off(told_to_wait ? limits_.max_backoff : backoff_, now, random);
}

Redial::Action Redial::on_timer(TimePoint now) {
  MSGR_ASSERT(state_ != State::idle);
  if (now >= ends_at_) {
    return state_ == State::standby ? Action::end_standby : Action::give_up;
  }
  if (state_ == State::standby) {
    timer_ = ends_at_;
    return Action::review_queue;
  }
  return state_ == State::dialling ? Action::abandon_dial : dial(now);
}

std::optional<Redial::Action> Redial::hurry(TimePoint now) {
  backoff_ = {};
  useless_sockets_ = 0;
  return state_ == State::backing_off ? std::optional(dial(now)) : std::nullopt;
}

void Redial::set_limits(const Limits& limits, TimePoint now) {
  limits_ = limits;
  if (state_ == State::standby) {
    set_end_of_standby();
  } else if (state_ != State::idle) {
    timer_ = std::min(
        timer_, now + (state_ == State::dialling ? limits.handshake_timeout : limits.max_backoff));
  }
}

void Redial::set_end_of_standby() {
  timer_ = ends_at_ = limits_.standby_timeout == Duration::zero()
                          ? TimePoint::max()
                          : after(standby_since_, limits_.standby_timeout);
}

void Redial::stop() {
  state_ = State::idle;
  timer_ = TimePoint::max();
}

void Redial::on_ready() {
  stop();
  backoff_ = {};
  has_failed_ = dial_owed_ = false;
}

void Redial::set_deadline(Duration deadline, TimePoint now) {
  deadline_ = deadline;
  if (state_ == State::dialling || state_ == State::backing_off) {
    dial_owed_ = true;
    ends_at_ = std::min(ends_at_, after(now, deadline));
    timer_ = std::min(timer_, ends_at_);
  }
}

void Redial::watch_queue(TimePoint now) {
  MSGR_ASSERT(state_ == State::standby);
  timer_ = std::min(timer_, now + limits_.handshake_timeout);
}

void Redial::start_round(TimePoint now) {
  ends_at_ = deadline_ ? after(now, *deadline_) : TimePoint::max();
}

Redial::Action Redial::dial(TimePoint now) {
  state_ = State::dialling;
  timer_ = std::min(now + limits_.handshake_timeout, ends_at_);
  return Action::dial;
}

/// The jitter keeps the peers of a daemon that returns from arriving all at once.
Redial::Action Redial::back_off(Duration longest, TimePoint now, uint64_t random) {
  const auto quarter = static_cast<uint64_t>(longest.count() / 4);
  state_ = State::backing_off;
  timer_ = std::min(now + longest - Duration(random % (quarter + 1)), ends_at_);
  return Action::back_off;
}

}  // namespace msgr::protocol
