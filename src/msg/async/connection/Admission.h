#pragma once

#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// What can keep a connection from reading its next message.
enum class Obstacle : uint8_t {
  none,
  paused,
  dispatch_queue,
  connection_throttle,
  type_throttle,
  receive_budget
};

/// Takes one message at a time through a connection's throttles, before memory is set aside for
/// it. The order is fixed, so connections that hold one and wait for the next cannot deadlock.
class Admission {
 public:
  /// `waiter` must outlive it.
  Admission(MessengerCore& core, const std::weak_ptr<RoomWaiter>& waiter, const PeerRules& rules);
  Admission(const Admission&) = delete;
  Admission& operator=(const Admission&) = delete;
  ~Admission() { abandon(); }

  /// New throttles apply from the next message on, and new limits at once.
  void set_rules(const PeerRules& rules);

  /// After an obstacle the waiter is woken; then call again with the same size, or abandon().
  Obstacle admit(uint64_t bytes) {
    return !account_ && bytes <= kUnbudgetedBytes ? Obstacle::none : take_throttles(bytes);
  }
  /// Hands the throttles' charge to the message that was admitted.
  void charge(Message& message) {
    if (account_) {
      charge_account(message);
    }
  }
  /// Gives back what has not been handed to a message. Also ends an admission that succeeded.
  void abandon() {
    if (taken_ > 0 || waiting_) {
      release();
    }
  }

  /// The tightest of the limits on bytes.
  uint64_t limit_bytes() const { return limit_bytes_; }
  /// For what the message in hand holds of the limits that other connections share.
  protocol::Demand demand() const;

  /// The Policy field behind an obstacle, or the option.
  static std::string name_of(Obstacle obstacle, const Policy& policy);

 private:
  /// A message up to this size needs no budget: there is at most one for each connection.
  static constexpr uint64_t kUnbudgetedBytes = uint64_t{64} << 10U;
  class Throttles;

  Obstacle take_throttles(uint64_t bytes);
  void charge_account(Message& message);
  void release();

  MessengerCore& core_;
  const std::weak_ptr<RoomWaiter>& waiter_;
  std::shared_ptr<Throttles> account_;
  std::shared_ptr<Throttles> next_account_;  // For when the message in hand has gone.
  uint64_t limit_bytes_ = UINT64_MAX;

  // Of the message in hand: the connection's throttle, the type's and the budget. Any may be null.
  std::array<Throttle*, 3> steps_{};
  uint64_t bytes_ = 0;
  size_t taken_ = 0;
  bool waiting_ = false;
};

}  // namespace msgr
