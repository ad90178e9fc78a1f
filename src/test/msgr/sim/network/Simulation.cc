#include "test/msgr/sim/network/Simulation.h"

#include <algorithm>
#include <bit>
#include <cstdio>

namespace msgr::sim {
namespace {

// Far more than any run needs: only a loop that never rests gets here.
constexpr uint64_t kMaxEvents = 3'000'000;

constexpr auto kLater = [](const auto& one, const auto& other) {
  return one.due != other.due ? one.due > other.due : one.order > other.order;
};

}  // namespace

void Simulation::at(TimePoint due, Task event) {
  events_.push_back({std::max(due, now_), events_added_++, std::move(event)});
  std::push_heap(events_.begin(), events_.end(), kLater);
}

bool Simulation::run_next(TimePoint deadline) {
  if (events_added_ > kMaxEvents) {
    fail("livelock: still busy after {} events", kMaxEvents);
  } else if (!events_.empty() && events_.front().due <= deadline) {
    std::pop_heap(events_.begin(), events_.end(), kLater);
    const Event event = std::move(events_.back());
    events_.pop_back();
    now_ = event.due;
    fingerprint_ = fingerprint_ * 31 + static_cast<uint64_t>(now_.time_since_epoch().count());
    event.task();
    return true;
  }
  now_ = deadline;
  return false;
}

void Simulation::run_for(Duration span) {
  const TimePoint deadline = now_ + span;
  while (run_next(deadline)) {
  }
}

bool Simulation::run_until(const std::function<bool()>& condition, Duration patience) {
  const TimePoint deadline = now_ + patience;
  while (!condition()) {
    if (!run_next(deadline)) {
      return false;
    }
  }
  return true;
}

// SplitMix64. The standard distributions differ between libraries, and a seed must not.
uint64_t Simulation::random() {
  uint64_t bits = dice_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

uint64_t Simulation::up_to(uint64_t most) {
  return 1 + below(one_in(2) ? most : most >> below(std::bit_width(most)));
}

Duration Simulation::up_to(Duration most) { return up_to(static_cast<uint64_t>(most / 1us)) * 1us; }

void Simulation::print(std::string_view line) const {
  fmt::print("{:11.6f} {}\n", std::chrono::duration<double>(now_ - TimePoint(1h)).count(), line);
  std::fflush(stdout);  // The run may end in a crash.
}

void Simulation::note_failure(std::string text) {
  if (failure_.empty()) {
    trace("FAILED: {}", text);
    failure_ = std::move(text);
  }
}

}  // namespace msgr::sim
