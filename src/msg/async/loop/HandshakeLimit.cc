#include "msg/async/loop/HandshakeLimit.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace msgr {

HandshakeLimit::Limits HandshakeLimit::Limits::from(const Config& config, size_t workers) {
  // A socket that waits is to become a connection, but it may be one of a flood, and must not take
  // the last descriptors.
  rlimit descriptors{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const uint64_t under_way = config.get_uint("ms_max_handshakes");
  const uint64_t sockets = descriptors.rlim_cur - descriptors.rlim_cur / 8;
  const uint64_t waiting =
      std::min(config.get_uint("ms_max_connections"), sockets - std::min(sockets, under_way));
  return {.under_way = std::max<size_t>(under_way / workers, 1),
          .waiting = std::max<size_t>(waiting / workers, 1),
          .timeout = config.get_duration("ms_connection_ready_timeout")};
}

/// Long enough for a busy host or a lost packet, and short enough that whoever waits still has
/// time.
Duration HandshakeLimit::allowed_silence() const {
  constexpr std::chrono::milliseconds kLongest{2500};
  return std::min<Duration>(limits_.timeout / 4, kLongest);
}

/// While other handshakes advance, a silence is likelier to come from a host that a crowd has
/// overloaded, theirs or ours, and closing it would only add to the work.
TimePoint HandshakeLimit::next_eviction() const {
  const TimePoint silent_since = under_way_.front().heard_at;
  return std::clamp(last_progress_ + allowed_silence() / 2, silent_since + allowed_silence(),
                    silent_since + 3 * allowed_silence());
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
  last_progress_ = worker_.now();
  restart_silence(place);
}

void HandshakeLimit::restart_silence(Place place) {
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

bool HandshakeLimit::ask_to_make_way(Place place) {
  Callback<bool()> make_way = std::move(place->make_way);  // It outlives the place.
  if (make_way()) {
    return true;
  }
  place->make_way = std::move(make_way);
  restart_silence(place);
  return false;
}

void HandshakeLimit::advance() {
  constexpr int kStepsPerTurn = 64;
  const TimePoint now = worker_.now();
  int steps = 0;
  bool made_way = false;
  for (; steps < kStepsPerTurn && !waiting_.empty(); ++steps) {
    const Duration longest_wait = now - waiting_.front().since;
    if (longest_wait >= limits_.timeout) {
      waiting_.pop_front();
    } else if (has_room()) {
      // The line may be a flood too, and a newcomer must not wait behind all of it.
      const bool newest = std::exchange(made_way, false) || longest_wait >= limits_.timeout / 2;
      const Task start = std::move((newest ? waiting_.back() : waiting_.front()).start);
      newest ? waiting_.pop_back() : waiting_.pop_front();
      start();
    } else if (now < next_eviction()) {
      break;
    } else {
      made_way = ask_to_make_way(under_way_.begin());
    }
  }
  if (waiting_.empty()) {
    timer_.reset();
  } else {
    timer_->set(steps == kStepsPerTurn ? now : next_eviction());
  }
}

}  // namespace msgr
