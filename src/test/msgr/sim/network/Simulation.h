#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <functional>
#include <iterator>
#include <string>
#include <vector>

#include "msg/Callback.h"
#include "msg/Time.h"

namespace msgr::sim {

using namespace std::chrono_literals;

/// The clock, the dice and the queue of events of one run. Nothing else in the simulator reads a
/// clock or draws a random number, so the seed decides everything.
class Simulation {
 public:
  explicit Simulation(uint64_t seed, bool tracing = false) : dice_(seed), tracing_(tracing) {}

  TimePoint now() const { return now_; }
  /// Events that are due at the same time run in the order in which they were added.
  void at(TimePoint due, Task event);
  void after(Duration delay, Task event) { at(now_ + delay, std::move(event)); }

  void run_for(Duration span);
  /// Checks `condition` after every event. Returns false if it has not held within `patience`.
  [[nodiscard]] bool run_until(const std::function<bool()>& condition, Duration patience = 10min);

  uint64_t random();
  uint64_t below(uint64_t bound) { return random() % bound; }
  bool one_in(uint64_t odds) { return odds != 0 && below(odds) == 0; }
  /// From 1 to `most`: half the time evenly, else with each order of magnitude as likely.
  uint64_t up_to(uint64_t most);
  Duration up_to(Duration most);
  template <typename Items>
  auto& pick(Items& items) {
    return items[below(std::size(items))];
  }

  bool tracing() const { return tracing_; }
  template <typename... Args>
  void trace(fmt::format_string<const Args&...> format, const Args&... args) const {
    if (tracing_) {
      print(fmt::format(format, args...));
    }
  }

  /// Notes a broken promise. The run goes on, so that it can be taken down in order.
  template <typename... Args>
  void fail(fmt::format_string<const Args&...> format, const Args&... args) {
    note_failure(fmt::format(format, args...));
  }
  /// The first one; empty if there is none.
  const std::string& failure() const { return failure_; }

  /// Equal for two runs that did the same things at the same times.
  uint64_t fingerprint() const { return fingerprint_ ^ dice_; }

 private:
  struct Event {
    TimePoint due;
    uint64_t order;
    Task task;
  };

  bool run_next(TimePoint deadline);
  void print(std::string_view line) const;
  void note_failure(std::string text);

  TimePoint now_{1h};  // Away from the epoch, which stands for "never".
  std::vector<Event> events_;
  uint64_t events_added_ = 0;
  uint64_t dice_;
  uint64_t fingerprint_ = 0;
  bool tracing_;
  std::string failure_;
};

}  // namespace msgr::sim
