#include "msg/async/dispatch/Throttle.h"

namespace msgr {

bool Throttle::fits(uint64_t bytes) const {
  return messages_ == 0 || ((max_bytes_ == 0 || bytes_ + bytes <= max_bytes_) &&
                            (max_messages_ == 0 || messages_ < max_messages_));
}

void Throttle::set_limits(uint64_t max_bytes, uint64_t max_messages) {
  std::unique_lock lock(mutex_);
  max_bytes_ = max_bytes;
  max_messages_ = max_messages;
  wake_first(std::move(lock));
}

bool Throttle::try_take(uint64_t bytes, const std::weak_ptr<RoomWaiter>& waiter) {
  std::unique_lock lock(mutex_);
  if ((!line_.empty() && !line_.is_first(waiter)) || !fits(bytes)) {
    line_.join({waiter, bytes});
    return false;
  }
  bytes_ += bytes;
  ++messages_;
  if (!line_.empty()) {
    ++turns_;
    line_.leave(waiter);
    wake_first(std::move(lock));
  }
  return true;
}

void Throttle::leave(const std::weak_ptr<RoomWaiter>& waiter) {
  std::unique_lock lock(mutex_);
  line_.leave(waiter);
  wake_first(std::move(lock));
}

void Throttle::give_back(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  bytes_ -= bytes;
  --messages_;
  wake_first(std::move(lock));
}

protocol::Demand Throttle::demand() const {
  const std::lock_guard lock(mutex_);
  return {!line_.empty() && !fits(line_.first().bytes), messages_, turns_};
}

void Throttle::wake_first(std::unique_lock<std::mutex> lock) {
  if (!line_.empty() && fits(line_.first().bytes)) {
    line_.wake_first(lock);
  }
}

}  // namespace msgr
