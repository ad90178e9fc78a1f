#include "msg/async/shm/PageReleaser.h"

namespace msgr::shm {
namespace {

constexpr Duration kQuietInterval = std::chrono::milliseconds(250);
constexpr Duration kFirstErrandWait = std::chrono::microseconds(200);

}  // namespace

void PageReleaser::start_timer() {
  timer_ = worker_.make_timer([this] { on_timer(); });
  timer_->set(worker_.now() + kQuietInterval);
}

void PageReleaser::on_timer() {
  if (is_busy()) {
    if (*errand_done_) {
      errand_done_.reset();
      on_done_();
    }
  } else if (errands_ == nullptr || !errands_->is_congested()) {
    if (const auto unused = writer_.narrow_if_quiet()) {
      release(*unused);
    }
  }
  if (is_busy()) {
    timer_->set(worker_.now() + errand_wait_);
    errand_wait_ = std::min(2 * errand_wait_, kQuietInterval);
  } else if (writer_.is_widened()) {
    timer_->set(worker_.now() + kQuietInterval);
  } else {
    timer_.reset();
  }
}

void PageReleaser::release(const std::array<MutableBytes, 2>& unused) {
  const auto done = std::make_shared<std::atomic<bool>>(false);
  const auto release_all = [unused, done, keep_mapped = memory_] {
    std::ranges::for_each(unused, SharedMemory::release_pages);
    *done = true;
  };
  if (errands_ == nullptr) {
    release_all();
  } else if (errands_->run(release_all)) {
    errand_done_ = done;
    errand_wait_ = kFirstErrandWait;
  }
}

}  // namespace msgr::shm
