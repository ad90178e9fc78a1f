#pragma once

#include <deque>
#include <mutex>
#include <stdexcept>

#include "test/msgr/tools/Command.h"

namespace msgr::test {

/// Keeps what a TestPeer receives for the test's own thread. Declare it before the peer.
class Inbox {
 public:
  TestPeer::Handler handler() {
    return [this](MessagePtr message) {
      const std::lock_guard lock(mutex_);
      messages_.push_back(std::move(message));
    };
  }

  /// Waits for the next message, and throws if none comes.
  MessagePtr take() {
    MessagePtr message;
    const bool arrived = eventually([&] {
      const std::lock_guard lock(mutex_);
      if (!messages_.empty()) {
        message = std::move(messages_.front());
        messages_.pop_front();
      }
      return message != nullptr;
    });
    if (!arrived) {
      throw std::runtime_error("no message arrived");
    }
    return message;
  }

 private:
  std::mutex mutex_;
  std::deque<MessagePtr> messages_;
};

}  // namespace msgr::test
