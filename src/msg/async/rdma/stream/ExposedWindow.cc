#include "msg/async/rdma/stream/ExposedWindow.h"

#include <utility>

namespace msgr::rdma {

Result<ibv_mr*> ExposedWindow::register_region(MutableBytes memory) {
  const std::lock_guard lock(mutex_);
  if (!window_) {
    return Error(Errc::closed, "the connection was closed");
  }
  region_ = device_.register_memory(memory);
  if (region_ == nullptr) {
    return device_.error(errno, "ibv_reg_mr");
  }
  return region_;
}

bool ExposedWindow::free() {
  const std::lock_guard lock(mutex_);
  stuck_ = stuck_ || !destroy(window_);
  if (region_ != nullptr) {
    device_.deregister(std::exchange(region_, nullptr));
  }
  return !stuck_;
}

}  // namespace msgr::rdma
