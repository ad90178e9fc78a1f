#pragma once

#include <liburing.h>

#include <memory>

#include "msg/Buffer.h"
#include "msg/Error.h"
#include "msg/async/uring/Tuning.h"

namespace msgr::uring {

/// An io_uring instance with its ring of provided buffers. One thread uses it at a time. Destroy it
/// only when no operation is in the kernel, which would go on using the buffers.
class KernelRing {
 public:
  static constexpr uint16_t kBufferGroup = 0;

  /// An error names what forbids io_uring here, and the remedy.
  static Result<std::unique_ptr<KernelRing>> open(const Tuning& tuning);
  /// Whether this process can use all that the stack needs. Leaves nothing open.
  static Error probe(const Tuning& tuning);

  KernelRing(const KernelRing&) = delete;
  KernelRing& operator=(const KernelRing&) = delete;
  ~KernelRing();

  io_uring* get() { return &ring_; }
  int descriptor() const { return ring_.ring_fd; }

  /// Whether the kernel may have completions that only a system call brings into the queue.
  bool withholds_completions() const {
    return (__atomic_load_n(ring_.sq.kflags, __ATOMIC_RELAXED) &
            (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW)) != 0;
  }
  /// Blanks the entries with this `user_data` that a failed submission has left in the queue.
  /// Returns whether there was one.
  bool withdraw(const void* user_data);

  std::byte* buffer(uint16_t id) const { return buffers_.data() + id * buffer_bytes_; }
  /// Gives a buffer back to the kernel.
  void provide(uint16_t id);

 private:
  explicit KernelRing(const Tuning& tuning);
  Error register_buffers();

  const unsigned buffer_count_;
  const size_t buffer_bytes_;
  io_uring ring_{};
  bool is_open_ = false;
  /// One mapping: the ring that lists the free buffers, and then the buffers.
  MutableBytes mapping_;
  MutableBytes buffers_;
};

}  // namespace msgr::uring
