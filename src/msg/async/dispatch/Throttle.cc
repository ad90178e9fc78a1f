#include "msg/async/dispatch/Throttle.h"

#include "msg/os/Assert.h"

namespace msgr {

/// With `parts` of 2, whether it fits in half of the limit.
bool Throttle::fits(Room wanted, uint64_t parts) const {
  return held_.messages == 0 ||
         ((limit_.bytes == 0 || held_.bytes + wanted.bytes <= limit_.bytes / parts) &&
          (limit_.messages == 0 || held_.messages + wanted.messages <= limit_.messages / parts));
}

void Throttle::hold(Room room) {
  held_ = {held_.bytes + room.bytes, held_.messages + room.messages};
}

void Throttle::release(Room room) {
  held_ = {held_.bytes - room.bytes, held_.messages - room.messages};
}

void Throttle::set_limits(uint64_t max_bytes, uint64_t max_messages) {
  Lock lock(mutex_);
  recall_leases();
  limit_ = {max_bytes, max_messages};
  admit_waiters(std::move(lock));
}

bool Throttle::take_under_lock(uint64_t bytes, const std::weak_ptr<RoomWaiter>& waiter) {
  const Lock lock(mutex_);
  if (const std::optional<uint64_t> set_aside = admitted_.leave(waiter)) {
    MSGR_ASSERT(*set_aside == bytes);
    return true;
  }
  if (!fits({bytes, 1})) {
    recall_leases();
  }
  if (!line_.empty() || !fits({bytes, 1})) {
    line_.join({waiter, bytes});
    return false;
  }
  hold({bytes, 1});
  renew_lease(bytes);
  return true;
}

void Throttle::renew_lease(uint64_t bytes) {
  const Room size = Leases::size_for(limit_);
  if (leases_ && admitted_.empty() && Leases::covers(size, {bytes, 1}) && fits(size, 2)) {
    hold(leases_->renew(size));
  }
}

void Throttle::recall_leases() {
  if (leases_) {
    release(leases_->recall());
  }
}

void Throttle::leave(const std::weak_ptr<RoomWaiter>& waiter) {
  Lock lock(mutex_);
  line_.leave(waiter);
  if (const std::optional<uint64_t> set_aside = admitted_.leave(waiter)) {
    release({*set_aside, 1});
  }
  admit_waiters(std::move(lock));
}

void Throttle::give_back(uint64_t bytes) {
  const Room freed = leases_ ? leases_->give_back({bytes, 1}) : Room{bytes, 1};
  if (freed.bytes != 0 || freed.messages != 0) {
    Lock lock(mutex_);
    release(freed);
    admit_waiters(std::move(lock));
  }
}

protocol::Demand Throttle::demand() const {
  const Lock lock(mutex_);
  const uint64_t unused = leases_ ? std::min(leases_->unused().messages, held_.messages) : 0;
  return {!line_.empty() && !fits({line_.first().bytes, 1}), held_.messages - unused, turns_};
}

/// If each waiter had to take its room before the next was woken, a full throttle would pass one
/// message for each wake-up of a thread.
void Throttle::admit_waiters(Lock lock) {
  while (!line_.empty() && fits({line_.first().bytes, 1})) {
    hold({line_.first().bytes, 1});
    ++turns_;
    const std::weak_ptr<RoomWaiter> waiter = line_.first().waiter;
    line_.move_first_to(admitted_);
    lock.unlock();
    if (const std::shared_ptr<RoomWaiter> alive = waiter.lock()) {
      alive->wake();
    }
    lock.lock();
  }
}

}  // namespace msgr
