#pragma once

#include <algorithm>
#include <boost/container/deque.hpp>
#include <cstdint>

#include "msg/Time.h"

namespace msgr::rdma {

/// How much bulk data a connection may have announced and not seen confirmed, with no I/O and no
/// clock. Too little leaves the path idle. Too much is a queue that urgent messages cannot pass.
/// So it is a few times what the peer takes in during the quickest round trip of a step.
class PathWindow {
 public:
  explicit PathWindow(size_t most_bytes) : most_bytes_(most_bytes) {}

  /// It is never below `least_bytes`, unless the most is.
  size_t bytes(size_t least_bytes) const {
    return std::min(std::max(measured_bytes_, least_bytes), most_bytes_);
  }
  size_t unconfirmed_bytes() const { return announced_bytes_ - confirmed_bytes_; }
  /// Now and then the queue must run empty, or a path that has become slower could not be told
  /// from one that is merely full.
  bool must_drain() const { return ticks_ >= kTicksBetweenDrains && !steps_.empty(); }

  /// Steps are numbered from 0, as in FlowControl.
  void on_announced(uint64_t step, size_t bytes, TimePoint now);
  bool has_news(uint64_t steps_confirmed) const {
    return !steps_.empty() && steps_.front().number < steps_confirmed;
  }
  void on_confirmed(uint64_t steps_confirmed, TimePoint now);
  void tick() { ticks_ = std::min(ticks_ + 1, kTicksBetweenDrains); }

 private:
  static constexpr unsigned kTicksBetweenDrains = 10;

  struct Step {
    uint64_t number;
    size_t bytes;
    TimePoint announced_at;
    uint64_t confirmed_before;  // `confirmed_bytes_` at that time.
  };

  const size_t most_bytes_;
  size_t measured_bytes_ = 0;
  uint64_t announced_bytes_ = 0;
  uint64_t confirmed_bytes_ = 0;
  Duration quickest_ = Duration::max();
  unsigned ticks_ = 0;  // Since `quickest_` began to be measured.
  boost::container::deque<Step> steps_;
};

}  // namespace msgr::rdma
