#pragma once

#include "msg/async/Worker.h"
#include "msg/async/shm/Errands.h"
#include "msg/async/shm/RingWriter.h"
#include "msg/async/shm/SharedMemory.h"

namespace msgr::shm {

/// Gives back the pages that a burst made a RingWriter touch, once the ring has been quiet for a
/// while. It belongs to the writer's worker, and has a timer only while there are such pages.
class PageReleaser {
 public:
  /// With `errands`, the worker does not itself make the call that the peer could stall.
  /// `on_done` runs on the worker, after each time that is_busy(). `writer` must outlive it.
  PageReleaser(Worker& worker, RingWriter& writer, SharedMemory memory, const Errands* errands,
               Task on_done)
      : worker_(worker),
        writer_(writer),
        memory_(std::move(memory)),
        errands_(errands),
        on_done_(std::move(on_done)) {}

  /// Call it after writing.
  void keep_watch() {
    if (writer_.is_widened() && !timer_) {
      start_timer();
    }
  }
  /// While true, no record may be written.
  bool is_busy() const { return errand_done_ != nullptr; }

 private:
  void start_timer();
  void on_timer();
  void release(const std::array<MutableBytes, 2>& unused);

  Worker& worker_;
  RingWriter& writer_;
  const SharedMemory memory_;
  const Errands* const errands_;
  const Task on_done_;
  std::unique_ptr<Timer> timer_;
  std::shared_ptr<std::atomic<bool>> errand_done_;
  Duration errand_wait_{};
};

}  // namespace msgr::shm
