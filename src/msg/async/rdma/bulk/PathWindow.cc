#include "msg/async/rdma/bulk/PathWindow.h"

namespace msgr::rdma {
namespace {

/// Enough to ride out the pauses of both workers, and to grow quickly on a new path.
constexpr double kRoundTripsInFlight = 4;

}  // namespace

void PathWindow::on_announced(uint64_t step, size_t bytes, TimePoint now) {
  if (steps_.empty() && ticks_ >= kTicksBetweenDrains) {
    quickest_ = Duration::max();
    ticks_ = 0;
  }
  steps_.push_back({step, bytes, now, confirmed_bytes_});
  announced_bytes_ += bytes;
}

void PathWindow::on_confirmed(uint64_t steps_confirmed, TimePoint now) {
  for (; has_news(steps_confirmed); steps_.pop_front()) {
    const Step& step = steps_.front();
    confirmed_bytes_ += step.bytes;
    const Duration took = std::max(now - step.announced_at, Duration(1));
    quickest_ = std::min(quickest_, took);
    const double per_round_trip = static_cast<double>(confirmed_bytes_ - step.confirmed_before) *
                                  (std::chrono::duration<double>(quickest_) / took);
    // It falls slowly, since a sample is also low when the user had little to send.
    measured_bytes_ = std::max(static_cast<size_t>(per_round_trip * kRoundTripsInFlight),
                               measured_bytes_ - measured_bytes_ / 32);
  }
}

}  // namespace msgr::rdma
