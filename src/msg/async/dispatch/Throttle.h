#pragma once

#include <cstdint>
#include <mutex>

#include "msg/async/dispatch/Leases.h"
#include "msg/async/dispatch/WaitLine.h"
#include "msg/async/protocol/Demand.h"

namespace msgr {

/// Limits the bytes and the number of messages held, and admits waiters first come, first served.
/// A message over the byte limit is admitted when nothing else is held. Thread-safe.
class Throttle {
 public:
  /// For `many_workers` it leases its room while it is less than half full, and most messages that
  /// are small against its limits then take no lock.
  enum class Users { one_connection, many_workers };

  /// 0 is no limit.
  Throttle(uint64_t max_bytes, uint64_t max_messages, Users users = Users::many_workers)
      : leases_(users == Users::many_workers ? std::make_unique<Leases>() : nullptr),
        limit_{max_bytes, max_messages} {}

  /// What is held already counts against the new limits.
  void set_limits(uint64_t max_bytes, uint64_t max_messages);

  /// Takes one message's worth. If it cannot, `waiter` joins the line. In its turn the room is set
  /// aside for it and it is woken; it must then try again with the same size, or leave().
  bool try_take(uint64_t bytes, const std::weak_ptr<RoomWaiter>& waiter) {
    return (leases_ && leases_->take({bytes, 1})) || take_under_lock(bytes, waiter);
  }
  void leave(const std::weak_ptr<RoomWaiter>& waiter);
  void give_back(uint64_t bytes);

  protocol::Demand demand() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  bool take_under_lock(uint64_t bytes, const std::weak_ptr<RoomWaiter>& waiter);
  bool fits(Room wanted, uint64_t parts = 1) const;
  void hold(Room room);
  void release(Room room);
  void renew_lease(uint64_t bytes);
  void recall_leases();
  void admit_waiters(Lock lock);

  const std::unique_ptr<Leases> leases_;  // Open only while nobody waits or has been admitted.
  mutable std::mutex mutex_;
  Room limit_;
  Room held_;
  uint64_t turns_ = 0;
  WaitLine line_;
  WaitLine admitted_;  // Their room is in `held_`, but they have not yet come for it.
};

}  // namespace msgr
