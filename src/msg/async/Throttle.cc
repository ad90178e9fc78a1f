#include "msg/async/Throttle.h"

#include <algorithm>

namespace msgr {

bool Throttle::fits(uint64_t bytes) const {
  return messages_ == 0 || ((max_bytes_ == 0 || bytes_ + bytes <= max_bytes_) &&
                            (max_messages_ == 0 || messages_ < max_messages_));
}

bool Throttle::try_take(uint64_t bytes, const std::weak_ptr<Waiter>& waiter) {
  std::unique_lock lock(mutex_);
  const auto place = std::ranges::find_if(
      line_, [&](const Place& each) { return same_waiter(each.waiter, waiter); });
  if (place != line_.begin() || !fits(bytes)) {
    if (place == line_.end()) {
      line_.push_back({waiter, bytes});
    }
    return false;
  }
  bytes_ += bytes;
  ++messages_;
  if (place != line_.end()) {
    line_.erase(place);
    wake_first(std::move(lock));
  }
  return true;
}

void Throttle::leave(const std::weak_ptr<Waiter>& waiter) {
  std::unique_lock lock(mutex_);
  line_.remove_if([&](const Place& each) { return same_waiter(each.waiter, waiter); });
  wake_first(std::move(lock));
}

void Throttle::give_back(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  bytes_ -= bytes;
  --messages_;
  wake_first(std::move(lock));
}

void Throttle::wake_first(std::unique_lock<std::mutex> lock) {
  if (!line_.empty() && fits(line_.front().bytes)) {
    const std::weak_ptr<Waiter> first = line_.front().waiter;
    lock.unlock();
    wake(first);
  }
}

}  // namespace msgr
