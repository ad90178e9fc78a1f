#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "msg/Address.h"
#include "msg/Callback.h"

namespace msgr {

/// Looks host names up, on threads that last only while there are names. Nobody ever waits for
/// them, since a lookup cannot be interrupted. Thread-safe.
class Resolver : public std::enable_shared_from_this<Resolver> {
 public:
  struct Answer {
    std::vector<SocketAddress> addresses{};  ///< In the system's order of preference.
    Error error{};
    bool name_is_gone = false;  ///< The error is an answer, and not the lack of one.
  };
  using Listener = Callback<void(const Answer&)>;

  /// `listener` runs once, on any thread. Those who ask for one name at one time share a lookup.
  void look_up(const std::string& name, Listener listener);

 private:
  void work();
  void answer(std::unique_lock<std::mutex>& lock, const std::string& name, const Answer& answer);

  std::mutex mutex_;
  std::map<std::string, std::vector<Listener>> listeners_;
  std::deque<std::string> waiting_;
  size_t threads_ = 0;
};

}  // namespace msgr
