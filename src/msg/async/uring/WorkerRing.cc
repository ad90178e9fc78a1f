#include "msg/async/uring/WorkerRing.h"

#include <cerrno>

#include "msg/async/tcp/TcpReader.h"

namespace msgr::uring {
namespace {

/// The replies to this many go out together. With more, peers would idle while we gather them.
constexpr unsigned kCompletionsPerTurn = 128;
constexpr std::chrono::milliseconds kRetryPause{10};
/// How long after the last reset a device may take to give back the packets that it has queued.
constexpr std::chrono::seconds kDrainGrace{2};

}  // namespace

void Operation::start() {
  if (!is_pending()) {
    ring_.enqueue(*this);
  }
}

void Operation::cancel() {
  queue_hook_.unlink();
  if (in_kernel_) {
    ring_.enqueue(*this);
  }
}

void Operation::Abandon::operator()(Operation* operation) const {
  operation->ring_.abandon(*operation);
}

Result<std::unique_ptr<WorkerRing>> WorkerRing::open(Worker& worker, const Tuning& tuning,
                                                     Counters& counters, const TcpContext& tcp) {
  Result<std::unique_ptr<KernelRing>> kernel = KernelRing::open(tuning);
  if (!kernel) {
    return kernel.error();
  }
  std::unique_ptr<WorkerRing> ring(
      new WorkerRing(worker, tuning, counters, tcp, *std::move(kernel)));
  // The watch only wakes the worker, and poll() does the work.
  Result<std::unique_ptr<Watch>> watch = worker.watch(ring->kernel_->descriptor(), [] {}, {});
  if (!watch) {
    return watch.error();
  }
  ring->watch_ = *std::move(watch);
  ring->polling_ = worker.add_poller(*ring);
  return ring;
}

WorkerRing::WorkerRing(Worker& worker, const Tuning& tuning, Counters& counters,
                       const TcpContext& tcp, std::unique_ptr<KernelRing> kernel)
    : worker_(worker),
      tuning_(tuning),
      counters_(counters),
      log_(tcp.log),
      worker_spins_(tcp.workers_spin),
      kernel_(std::move(kernel)),
      scratch_(Buffer::allocate(TcpReader::kScratchBytes)),
      flush_(worker.make_deferred([this] { flush(); })),
      retry_(worker.make_timer([this] {
        stalled_ = false;
        flush_->schedule();
      })) {}

WorkerRing::~WorkerRing() {
  if (abandoned_.empty()) {
    return;
  }
  for (const Operation& operation : abandoned_) {
    counters_.quarantined_bytes.add(operation.held_bytes());
  }
  log_.write(LogLevel::warning,
             "the kernel has not finished with some io_uring operations; their memory is kept");
  [[maybe_unused]] const KernelRing* leaked = kernel_.release();
}

void WorkerRing::drain(Task done) {
  drained_ = worker_.make_timer(std::move(done));
  drained_->set(worker_.now() + (abandoned_.empty() ? Duration() : tuning_.linger + kDrainGrace));
}

// Submitting

void WorkerRing::enqueue(Operation& operation) {
  queue_.push_back(operation);
  // poll() schedules it last, so that it follows the deferred sends of all the handlers.
  if (completing_ == nullptr) {
    flush_->schedule();
  }
}

void WorkerRing::abandon(Operation& operation) {
  // Its descriptor is about to close, and the number may then mean another socket.
  if (operation.in_kernel_ && kernel_->withdraw(&operation)) {
    operation.in_kernel_ = false;
  }
  operation.cancel();
  if (operation.in_kernel_ || &operation == completing_) {
    abandoned_.push_back(operation);
  } else {
    delete &operation;
  }
}

void WorkerRing::flush() {
  while (!stalled_ && !queue_.empty()) {
    io_uring_sqe* entry = io_uring_get_sqe(kernel_->get());
    if (entry == nullptr) {
      submit();
      continue;
    }
    Operation& operation = queue_.front();
    if (operation.in_kernel_) {
      io_uring_prep_cancel(entry, &operation, 0);
      io_uring_sqe_set_data(entry, nullptr);
      entry->flags |= IOSQE_CQE_SKIP_SUCCESS;
    } else {
      operation.prepare(*entry);
      io_uring_sqe_set_data(entry, &operation);
      operation.in_kernel_ = true;
    }
    queue_.pop_front();
  }
  while (!stalled_ && io_uring_sq_ready(kernel_->get()) > 0) {
    submit();
  }
}

void WorkerRing::submit() {
  const int result = io_uring_submit(kernel_->get());
  if (result > 0) {
    counters_.submissions.add(1);
    counters_.operations.add(result);
  } else {
    stall(result == 0 ? EAGAIN : -result);
  }
}

// The kernel is short of memory, or a seccomp filter has come since the ring was made. The entries
// stay in the queue, and the messenger's timeouts bound the wait.
void WorkerRing::stall(int number) {
  if (!std::exchange(warned_, true)) {
    log_.write(LogLevel::warning,
               Error::from_errno(number, "io_uring_enter failed, and will be retried").message());
  }
  stalled_ = true;
  retry_->set(worker_.now() + kRetryPause);
}

// Completing

bool WorkerRing::poll() {
  crowd_.end_turn();
  io_uring* ring = kernel_->get();
  if (io_uring_cq_ready(ring) == 0) {
    if (stalled_ || !kernel_->withholds_completions()) {
      return false;
    }
    if (const int result = io_uring_get_events(ring); result < 0 && result != -EINTR) {
      stall(-result);
    }
  }
  const unsigned count = std::min(io_uring_cq_ready(ring), kCompletionsPerTurn);
  for (unsigned left = count; left > 0; --left) {
    const io_uring_cqe& entry = ring->cq.cqes[*ring->cq.khead & ring->cq.ring_mask];
    auto* operation = static_cast<Operation*>(io_uring_cqe_get_data(&entry));
    const Completion completion{.result = entry.res, .flags = entry.flags};
    io_uring_cq_advance(ring, 1);
    if (operation != nullptr) {
      dispatch(*operation, completion);
    }
  }
  if (!queue_.empty()) {
    flush_->schedule();
  }
  return count > 0;
}

void WorkerRing::dispatch(Operation& operation, Completion completion) {
  const bool has_buffer = (completion.flags & IORING_CQE_F_BUFFER) != 0;
  const auto buffer = static_cast<uint16_t>(completion.flags >> IORING_CQE_BUFFER_SHIFT);
  if (has_buffer && completion.result > 0) {
    completion.bytes = {kernel_->buffer(buffer), static_cast<size_t>(completion.result)};
  }
  if (completion.is_last()) {
    operation.in_kernel_ = false;
    operation.queue_hook_.unlink();  // There is nothing left to cancel.
  }
  completing_ = &operation;
  if (operation.abandoned_hook_.is_linked()) {
    operation.discard(completion);
    operation.cancel();  // Again, since a cancellation can miss an operation that is busy.
  } else {
    operation.complete(completion);
  }
  completing_ = nullptr;
  // No socket keeps a buffer, so none can run the others short of them.
  if (has_buffer) {
    kernel_->provide(buffer);
  }
  if (operation.abandoned_hook_.is_linked() && !operation.in_kernel_) {
    delete &operation;
    if (drained_ && abandoned_.empty()) {
      drained_->set(worker_.now());
    }
  }
}

// The kernel interrupts a sleeping thread to finish its operations, and their completions then make
// the descriptor readable. So withholds_completions() is no reason to stay awake, and it must not
// be: it can stay true after the submitting thread has ended.
bool WorkerRing::prepare_to_sleep() {
  if (!stalled_) {
    watch_->want_readable();
  }
  return io_uring_cq_ready(kernel_->get()) == 0;
}

}  // namespace msgr::uring
