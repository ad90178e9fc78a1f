#pragma once

#include <functional>
#include <thread>

#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// Holds a messenger's options in force, and carries a change to all that it affects. Thread-safe.
class Reconfigurer {
 public:
  /// `core` must outlive it. `stage_mutex` is the one under which the messenger gets dispatchers,
  /// starts and stops.
  Reconfigurer(MessengerCore& core, std::mutex& stage_mutex);

  Config config() const;
  /// `edit` gets a copy of the options in force, and no other change comes in between.
  Error change(const std::function<Error(Config&)>& edit);
  void set_throttles(EntityType peer, const Policy& limits);

 private:
  Error check_and_apply(const Config& wanted);
  void apply(const Config& config);

  MessengerCore& core_;
  std::mutex& stage_mutex_;
  std::mutex change_mutex_;  // Held while dispatchers are called.
  std::atomic<std::thread::id> changing_on_;
  mutable std::mutex config_mutex_;
  Config config_;
};

}  // namespace msgr
