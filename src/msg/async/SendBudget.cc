#include "msg/async/SendBudget.h"

namespace msgr {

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

bool SendBudget::has_room(Request request, const std::weak_ptr<Waiter>& waiter) {
  const int64_t fits_at = most_used(request);
  std::unique_lock lock(mutex_);
  line_.leave(waiter);
  // In line before the check, so that a give_back() after the check sees it.
  line_.join({.waiter = waiter, .rank = -fits_at});
  on_line_changed();
  if (bytes_.load() > fits_at) {
    lock.unlock();
    pass_on();  // It may have been woken for room that no longer suits it, but suits the next.
    return false;
  }
  line_.leave(waiter);
  on_line_changed();
  return true;
}

void SendBudget::withdraw(const std::weak_ptr<Waiter>& waiter) {
  {
    const std::lock_guard lock(mutex_);
    line_.leave(waiter);
    on_line_changed();
  }
  pass_on();
}

bool SendBudget::is_awaited_by_other_than(const std::weak_ptr<Waiter>& waiter) const {
  const std::lock_guard lock(mutex_);
  return line_.size() > (line_.contains(waiter) ? 1 : 0);
}

void SendBudget::on_line_changed() { first_fits_at_ = line_.empty() ? -1 : -line_.first().rank; }

void SendBudget::wake_first() {
  std::unique_lock lock(mutex_);
  if (bytes_.load() <= first_fits_at_.load()) {
    const std::weak_ptr<Waiter> first = line_.first().waiter;
    lock.unlock();
    wake(first);
  }
}

}  // namespace msgr
