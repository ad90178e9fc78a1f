#include "msg/async/HandshakeLimit.h"

#include <algorithm>
#include <utility>

namespace msgr {

HandshakeLimit::Limits HandshakeLimit::Limits::from(const Config& config, size_t workers) {
  // Each socket that waits is to become a connection, and has that connection's descriptor.
  return {.under_way = std::max<size_t>(config.get_uint("ms_max_handshakes") / workers, 1),
          .waiting = std::max<size_t>(config.get_uint("ms_max_connections") / workers, 1),
          .timeout = config.get_duration("ms_connection_ready_timeout")};
}

/// Long enough for a busy host or a lost packet, and short enough that whoever waits still has
/// time.
Duration HandshakeLimit::allowed_silence() const {
  constexpr std::chrono::milliseconds kLongest{2500};
  return std::min<Duration>(limits_.timeout / 4, kLongest);
}

bool HandshakeLimit::start_in_turn(Task start) {
  if (waiting_.empty() && has_room()) {
    start();
    return true;
  }
  if (waiting_.size() >= limits_.waiting) {
    // The newcomer is likelier than the oldest to have a peer that still waits.
    waiting_.pop_front();
    waiting_.push_back({std::move(start), worker_.now()});
    return false;
  }
  if (!timer_) {
    timer_ = worker_.make_timer([this] { advance(); });
    timer_->set(worker_.now());
  }
  waiting_.push_back({std::move(start), worker_.now()});
  return true;
}

HandshakeLimit::Place HandshakeLimit::enter(Callback<bool()> make_way) {
  return under_way_.insert(under_way_.end(), {std::move(make_way), worker_.now()});
}

void HandshakeLimit::on_heard(Place place) {
  place->heard_at = worker_.now();
  under_way_.splice(under_way_.end(), under_way_, place);
}

void HandshakeLimit::leave(Place place) {
  under_way_.erase(place);
  if (timer_) {
    timer_->set(worker_.now());
  }
}

void HandshakeLimit::close() {
  waiting_.clear();
  timer_.reset();
}

void HandshakeLimit::advance() {
  constexpr int kStepsPerTurn = 64;
  const TimePoint now = worker_.now();
  int steps = 0;
  for (; steps < kStepsPerTurn && !waiting_.empty(); ++steps) {
    Task start;
    if (now - waiting_.front().since >= limits_.timeout) {
      waiting_.pop_front();
    } else if (has_room()) {
      start = std::move(waiting_.front().start);
      waiting_.pop_front();
    } else if (now - under_way_.front().heard_at < allowed_silence()) {
      break;
    } else if (Callback<bool()> make_way = std::move(under_way_.front().make_way); !make_way()) {
      under_way_.front().make_way = std::move(make_way);
      on_heard(under_way_.begin());
    } else if (has_room()) {
      // The line may be a flood of silent sockets too, and a newcomer must not wait behind them
      // all.
      start = std::move(waiting_.back().start);
      waiting_.pop_back();
    }
    if (start) {
      start();
    }
  }
  if (waiting_.empty()) {
    timer_.reset();
  } else {
    timer_->set(steps == kStepsPerTurn ? now : under_way_.front().heard_at + allowed_silence());
  }
}

}  // namespace msgr
