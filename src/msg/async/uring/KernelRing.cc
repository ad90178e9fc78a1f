#include "msg/async/uring/KernelRing.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "msg/async/uring/Refusal.h"
#include "msg/os/Descriptor.h"
#include "msg/os/SystemError.h"
#include "msg/os/ThreadSanitizer.h"

namespace msgr::uring {
namespace {

/// liburing bypasses the C library, so ThreadSanitizer does not see a ring's queues being unmapped.
/// It would take the next ring at those addresses for a race with the last.
UnseenOrder ring_order;

}  // namespace

KernelRing::KernelRing(const Tuning& tuning)
    : buffer_count_(tuning.buffers), buffer_bytes_(tuning.buffer_bytes) {}

KernelRing::~KernelRing() {
  if (is_open_) {
    // Nor would the sanitizer see liburing close it, and a socket may get its number next.
    const Descriptor descriptor(std::exchange(ring_.ring_fd, -1));
    ring_order.release();
    io_uring_queue_exit(&ring_);
  }
  if (!mapping_.empty()) {
    munmap(mapping_.data(), mapping_.size());
  }
}

Result<std::unique_ptr<KernelRing>> KernelRing::open(const Tuning& tuning) {
  std::unique_ptr<KernelRing> ring(new KernelRing(tuning));
  io_uring_params params{};
  params.cq_entries = tuning.completion_entries;
  // Not DEFER_TASKRUN: it ties the ring to one thread, which a Worker need not be, and a completion
  // would no longer wake a worker that watches the ring's descriptor.
  params.flags = IORING_SETUP_CQSIZE | IORING_SETUP_SUBMIT_ALL | IORING_SETUP_COOP_TASKRUN |
                 IORING_SETUP_TASKRUN_FLAG;
  if (const int result =
          io_uring_queue_init_params(tuning.submission_entries, &ring->ring_, &params);
      result < 0) {
    return explain_refusal(-result, "io_uring_setup");
  }
  ring_order.acquire();
  ring->is_open_ = true;
  if (Error error = ring->register_buffers()) {
    return error;
  }
  return ring;
}

Error KernelRing::register_buffers() {
  const size_t list_bytes =
      (buffer_count_ * sizeof(io_uring_buf) + kPageBytes - 1) / kPageBytes * kPageBytes;
  const size_t size = list_bytes + buffer_count_ * buffer_bytes_;
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    return explain_errno(errno, "cannot map the receive buffers of io_uring");
  }
  mapping_ = {static_cast<std::byte*>(memory), size};
  buffers_ = mapping_.subspan(list_bytes);

  io_uring_buf_reg request{};
  request.ring_addr = reinterpret_cast<uintptr_t>(memory);
  request.ring_entries = buffer_count_;
  request.bgid = kBufferGroup;
  if (const int result = io_uring_register_buf_ring(&ring_, &request, 0); result < 0) {
    return explain_refusal(-result, "io_uring_register");
  }
  for (unsigned id = 0; id < buffer_count_; ++id) {
    provide(static_cast<uint16_t>(id));
  }
  return {};
}

void KernelRing::provide(uint16_t id) {
  auto* list = reinterpret_cast<io_uring_buf_ring*>(mapping_.data());
  io_uring_buf_ring_add(list, buffer(id), buffer_bytes_, id, io_uring_buf_ring_mask(buffer_count_),
                        0);
  io_uring_buf_ring_advance(list, 1);
}

bool KernelRing::withdraw(const void* user_data) {
  bool found = false;
  for (unsigned index = *ring_.sq.khead; index != ring_.sq.sqe_tail; ++index) {
    io_uring_sqe& entry = ring_.sq.sqes[index & ring_.sq.ring_mask];
    if (entry.user_data == reinterpret_cast<uintptr_t>(user_data)) {
      entry = {};  // IORING_OP_NOP
      found = true;
    }
  }
  return found;
}

// A seccomp filter may forbid any of the three system calls, so each is tried. The ring has its
// full size, since that may count as locked memory.
Error KernelRing::probe(const Tuning& tuning) {
  const Result<std::unique_ptr<KernelRing>> opened = open(tuning);
  if (!opened) {
    return opened.error();
  }
  io_uring* ring = (*opened)->get();
  if (const int result = io_uring_get_events(ring); result < 0) {
    return explain_refusal(-result, "io_uring_enter");
  }
  // The newest of the operations that the stack uses. Multishot receive came before it.
  const std::unique_ptr<io_uring_probe, decltype(&io_uring_free_probe)> known(
      io_uring_get_probe_ring(ring), io_uring_free_probe);
  if (!known || io_uring_opcode_supported(known.get(), IORING_OP_SENDMSG_ZC) == 0) {
    return explain_refusal(EINVAL, "IORING_OP_SENDMSG_ZC");
  }
  return {};
}

}  // namespace msgr::uring
