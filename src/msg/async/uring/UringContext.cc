#include "msg/async/uring/UringContext.h"

namespace msgr::uring {

UringContext::UringContext(const StackContext& context, const Tuning& tuning)
    : TcpContext(context), tuning_(tuning) {
  for (const std::shared_ptr<Worker>& worker : context.workers) {
    workers_.try_emplace(worker.get());
  }
}

// A ring is left only if its worker stopped without draining. The kernel may still use its memory,
// and no other thread may destroy its handles.
UringContext::~UringContext() {
  for (auto& entry : workers_) {
    [[maybe_unused]] const WorkerRing* leaked = entry.second.ring.release();
  }
}

Result<WorkerRing*> UringContext::ring_of(Worker& worker) {
  PerWorker& own = workers_.at(&worker);
  if (own.draining) {
    return Error(Errc::wrong_state, "the worker is stopping");
  }
  if (!own.ring) {
    Result<std::unique_ptr<WorkerRing>> opened =
        WorkerRing::open(worker, tuning_, own.counters, *this);
    if (!opened) {
      return opened.error();
    }
    own.ring = *std::move(opened);
  }
  return own.ring.get();
}

void UringContext::drain(Worker& worker, Task done) {
  PerWorker& own = workers_.at(&worker);
  own.draining = true;
  if (!own.ring) {
    done();
    return;
  }
  own.ring->drain([&own, done = std::move(done)]() mutable {
    const Task last = std::move(done);  // The ring owns this closure.
    own.ring.reset();
    last();
  });
}

uint64_t UringContext::total(Counter Counters::* counter) const {
  uint64_t sum = 0;
  for (const auto& entry : workers_) {
    sum += (entry.second.counters.*counter).get();
  }
  return sum;
}

StackStats UringContext::stats() const {
  const auto metric = [this](const char* name, const char* help, Counter Counters::* counter) {
    return StackMetric{.name = name, .help = help, .value = total(counter)};
  };
  return {.copied_bytes = copied_bytes(),
          .quarantined_bytes = total(&Counters::quarantined_bytes),
          .metrics = {
              metric("uring_submissions", "System calls that submitted io_uring operations.",
                     &Counters::submissions),
              metric("uring_operations", "Operations that those calls submitted.",
                     &Counters::operations),
              metric("uring_multishot_bytes", "Bytes received into provided buffers.",
                     &Counters::multishot_bytes),
              metric("uring_buffer_shortages", "Receives that found no provided buffer free.",
                     &Counters::buffer_shortages),
              metric("uring_zero_copy_bytes", "Bytes given to the kernel by zero-copy sends.",
                     &Counters::zero_copy_bytes),
          }};
}

}  // namespace msgr::uring
