#include "msg/async/dispatch/SendBudget.h"

namespace msgr {

void SendBudget::set_limit(uint64_t max_bytes) {
  const std::lock_guard lock(mutex_);
  recall_leases();
  max_bytes_ = static_cast<int64_t>(std::min(max_bytes, kLargestLimit));
  overdraft_.set_limit(max_bytes / 4);
}

uint64_t SendBudget::bytes() const {
  const std::lock_guard lock(mutex_);
  return std::max<int64_t>(bytes_.load() - static_cast<int64_t>(leases_.unused().bytes), 0);
}

bool SendBudget::take_shared(Request request) {
  const auto cost = static_cast<int64_t>(request.cost);
  const Room lease{Leases::size_for({static_cast<uint64_t>(max_bytes_)}).bytes};
  if (request.cost <= lease.bytes &&
      bytes_.load() + static_cast<int64_t>(lease.bytes) <= max_bytes_ / 2) {
    const std::lock_guard lock(mutex_);
    if (line_.empty()) {
      take_regardless(leases_.renew(lease).bytes);
    }
  }
  if (bytes_.load() + cost > open_bytes() && leases_.is_open()) {
    const std::lock_guard lock(mutex_);
    recall_leases();
  }
  int64_t used = bytes_.load();
  while (used + cost <= open_bytes() || used <= most_used(request)) {
    if (bytes_.compare_exchange_weak(used, used + cost)) {
      return true;
    }
  }
  return false;
}

void SendBudget::recall_leases() { bytes_ -= static_cast<int64_t>(leases_.recall().bytes); }

int64_t SendBudget::most_used(Request request) const {
  constexpr int64_t kSharesOfWhatIsFree = 16;
  if (request.held + request.cost <= floor_bytes()) {
    return INT64_MAX;
  }
  const auto cost = static_cast<int64_t>(request.cost);
  if (request.held == 0) {
    return std::max<int64_t>(max_bytes_ - cost, 0);
  }
  return std::max(open_bytes() - cost,
                  max_bytes_ - kSharesOfWhatIsFree * (static_cast<int64_t>(request.held) + cost));
}

bool SendBudget::has_room(Request request, const std::weak_ptr<RoomWaiter>& waiter) {
  const int64_t fits_at = most_used(request);
  std::unique_lock lock(mutex_);
  recall_leases();
  line_.leave(waiter);
  // Join the line before checking, so that a give_back() right after the check wakes the waiter.
  line_.join({.waiter = waiter, .rank = -fits_at});
  on_line_changed();
  if (bytes_.load() > fits_at) {
    lock.unlock();
    wake_first();  // The room that this waiter was woken for may still be enough for the next.
    return false;
  }
  overdraft_line_.leave(waiter);
  line_.leave(waiter);
  on_line_changed();
  return true;
}

void SendBudget::withdraw(const std::weak_ptr<RoomWaiter>& waiter) {
  {
    const std::lock_guard lock(mutex_);
    overdraft_line_.leave(waiter);
    line_.leave(waiter);
    on_line_changed();
  }
  pass_on();
}

void SendBudget::pass_on() {
  wake_first();
  repay(0);
}

bool SendBudget::try_overdraw(uint64_t cost, bool has_turn) {
  const std::lock_guard lock(mutex_);
  uint64_t others = 0;
  return (has_turn || overdraft_line_.empty()) && overdraft_.try_take(cost, others);
}

void SendBudget::repay(uint64_t bytes) {
  std::unique_lock lock(mutex_);
  overdraft_.give_back(bytes);
  if (!overdraft_line_.empty() &&
      overdraft_.fits(overdraft_.bytes(), overdraft_line_.first().bytes)) {
    overdraft_line_.wake_first(lock);
  }
}

bool SendBudget::has_overdraft_room(uint64_t cost, const std::weak_ptr<RoomWaiter>& waiter) {
  const std::lock_guard lock(mutex_);
  overdraft_line_.join({waiter, cost});
  if (!overdraft_line_.is_first(waiter) || !overdraft_.fits(overdraft_.bytes(), cost)) {
    return false;
  }
  overdraft_line_.leave(waiter);
  line_.leave(waiter);
  on_line_changed();
  return true;
}

void SendBudget::leave_overdraft_line(const std::weak_ptr<RoomWaiter>& waiter) {
  {
    const std::lock_guard lock(mutex_);
    overdraft_line_.leave(waiter);
  }
  repay(0);
}

void SendBudget::on_line_changed() { first_fits_at_ = line_.empty() ? -1 : -line_.first().rank; }

void SendBudget::wake_first() {
  std::unique_lock lock(mutex_);
  if (bytes_.load() <= first_fits_at_.load()) {
    line_.wake_first(lock);
  }
}

}  // namespace msgr
