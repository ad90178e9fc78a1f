#include "msg/async/rdma/memory/WindowPool.h"

#include <algorithm>
#include <iterator>

namespace msgr::rdma {

Owned<ibv_mw> WindowPool::take() {
  Owned<ibv_mw> window;
  if (!idle_.empty()) {
    window = std::move(idle_.back());
    idle_.pop_back();
  }
  fewest_idle_ = std::min(fewest_idle_, idle_.size());
  if (idle_.size() < refill_size_ / 2 && !refill_ && !error_) {
    refill_.emplace(device_, worker_)
        .run([device = &device_, count = refill_size_] { return allocate(*device, count); },
             [this](Refill refill) { on_refilled(std::move(refill)); });
  }
  return window;
}

WindowPool::Refill WindowPool::allocate(Device& device, size_t count) {
  Refill refill;
  while (refill.windows.size() < count) {
    Owned<ibv_mw> window(ibv_alloc_mw(device.domain(), IBV_MW_TYPE_2));
    if (!window) {
      refill.error = device.error(errno, "ibv_alloc_mw");
      break;
    }
    refill.windows.push_back(std::move(window));
  }
  return refill;
}

void WindowPool::on_refilled(Refill refill) {
  refill_.reset();
  error_ = std::move(refill.error);
  if (idle_.empty()) {  // It came too late, so the next is larger and starts sooner.
    refill_size_ = std::min(refill_size_ * 2, kMaxIdle / 2);
  }
  for (Owned<ibv_mw>& window : refill.windows) {
    give_back(std::move(window));
  }
  for (Deferred* wake : std::exchange(waiting_, {})) {
    wake->schedule();
  }
}

void WindowPool::give_back(Owned<ibv_mw> window) {
  if (idle_.size() == kMaxIdle) {
    free_idle(kReserve);
  }
  idle_.push_back(std::move(window));
}

void WindowPool::await_refill(Deferred& wake) {
  if (std::ranges::find(waiting_, &wake) == waiting_.end()) {
    waiting_.push_back(&wake);
  }
}

void WindowPool::free_idle(size_t count) {
  if (count > 0) {
    const auto end = idle_.begin() + static_cast<ptrdiff_t>(count);
    Windows surplus(std::make_move_iterator(idle_.begin()), std::make_move_iterator(end));
    idle_.erase(idle_.begin(), end);
    fewest_idle_ -= std::min(fewest_idle_, count);
    device_.run_in_background([surplus = std::move(surplus)] {});
  }
}

void WindowPool::trim() {
  free_idle(fewest_idle_ - std::min(fewest_idle_, kReserve));
  fewest_idle_ = idle_.size();
  refill_size_ = kReserve;
  error_ = {};
}

void WindowPool::clear() {
  refill_.reset();
  free_idle(idle_.size());
  trim();
}

}  // namespace msgr::rdma
