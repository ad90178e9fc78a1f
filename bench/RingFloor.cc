// The floor for shared memory: frames of msgr2.1's sizes through two bare polled rings, with one
// copy in and one out, and nothing else. There is no checksum, and the peer is trusted.

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <new>
#include <vector>

#include "Workload.h"

namespace bench {
namespace {

constexpr size_t kRingBytes = 1 << 20;
/// A position is published at least this often, so that the two copies overlap.
constexpr size_t kStepBytes = 64 << 10;

struct Ring {
  alignas(128) std::atomic<uint64_t> written;
  alignas(128) std::atomic<uint64_t> consumed;
  alignas(128) std::array<std::byte, kRingBytes> bytes;
};

/// Moves frames of one size between a ring and memory of its own, in one direction.
class Copier {
 public:
  Copier(Ring& ring, size_t data_bytes) : ring_(ring), frame_(frame_bytes(data_bytes)) {}

  /// Writes what fits of the frames up to number `last`.
  void write_up_to(uint64_t last) {
    const uint64_t wanted = last * frame_.size();
    if (wanted > position_ && other_ + kRingBytes < std::min(wanted, position_ + kStepBytes)) {
      other_ = ring_.consumed.load(std::memory_order_acquire);
    }
    step(std::min(wanted, other_ + kRingBytes), ring_.written,
         [](std::byte* shared, std::byte* own, size_t size) { std::memcpy(shared, own, size); });
  }

  /// Reads what has come, and returns how many frames that makes in all.
  uint64_t read() {
    if (other_ == position_) {
      other_ = ring_.written.load(std::memory_order_acquire);
    }
    step(other_, ring_.consumed,
         [](std::byte* shared, std::byte* own, size_t size) { std::memcpy(own, shared, size); });
    return frames_;
  }

 private:
  void step(uint64_t limit, std::atomic<uint64_t>& published, const auto& copy) {
    if (limit == position_) {
      return;
    }
    for (limit = std::min(limit, position_ + kStepBytes); position_ < limit;) {
      const size_t offset = position_ % kRingBytes;
      const size_t size =
          std::min({limit - position_, kRingBytes - offset, frame_.size() - in_frame_});
      copy(&ring_.bytes[offset], &frame_[in_frame_], size);
      position_ += size;
      in_frame_ += size;
      if (in_frame_ == frame_.size()) {
        in_frame_ = 0;
        ++frames_;
      }
    }
    published.store(position_, std::memory_order_release);
  }

  Ring& ring_;
  std::vector<std::byte> frame_;
  size_t in_frame_ = 0;
  uint64_t frames_ = 0;
  uint64_t position_ = 0;
  uint64_t other_ = 0;  // The other end's position, when we last looked.
};

Ring& make_ring() {
  void* memory =
      mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap");
  return *new (memory) Ring{};
}

void run_ring_floor(const Workload& workload) {
  Ring& request_ring = make_ring();
  Ring& reply_ring = make_ring();
  Copier requests(request_ring, workload.size);
  Copier replies(reply_ring, 0);
  fork_server([&] {
    while (true) {
      replies.write_up_to(requests.read());
    }
  });
  uint64_t answered = 0;
  measure(workload, [&](uint64_t count) {
    for (const uint64_t last = answered + count; answered < last; answered = replies.read()) {
      requests.write_up_to(std::min(last, answered + workload.depth));
    }
  });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { bench::run_ring_floor(bench::parse_workload(argc, argv)); }
