#include "msg/async/shm/SharedMemory.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <bit>
#include <cerrno>

#include "msg/os/PageAdvice.h"
#include "msg/os/SystemError.h"

namespace msgr::shm {
namespace {

/// Enough to keep a writer busy while its reader wakes, and small enough to stay in the cache.
constexpr size_t kRingBytes = size_t{1} << 20U;
// What we accept, so that a later release may choose another size.
constexpr size_t kLeastRingBytes = size_t{64} << 10U;
constexpr size_t kMostRingBytes = size_t{4} << 20U;

constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

size_t ring_bytes_of(size_t total) { return (total - kControlsBytes) / 2; }

Error unfit(std::string_view why) {
  return {Errc::protocol_error, "the peer's shared memory " + std::string(why)};
}

}  // namespace

Result<Descriptor> SharedMemory::create() {
  Descriptor memory(memfd_create("msgr-shm", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory || ftruncate(memory.get(), kControlsBytes + 2 * kRingBytes) != 0 ||
      fcntl(memory.get(), F_ADD_SEALS, kSeals) != 0) {
    return explain_errno(errno, "cannot make shared memory");
  }
  return memory;
}

Result<SharedMemory> SharedMemory::map(const Descriptor& memory, Side side) {
  if (const int seals = fcntl(memory.get(), F_GET_SEALS); seals < 0 || (seals & kSeals) != kSeals) {
    return unfit("is not sealed against a change of size");
  }
  // Touching a huge page raises SIGBUS if none is free.
  struct statfs file_system{};
  if (fstatfs(memory.get(), &file_system) != 0 || file_system.f_type != TMPFS_MAGIC) {
    return unfit("is not made of ordinary pages");
  }
  struct stat status{};
  const size_t size = fstat(memory.get(), &status) == 0 ? static_cast<size_t>(status.st_size) : 0;
  const size_t ring_bytes = ring_bytes_of(size);
  if (size != kControlsBytes + 2 * ring_bytes || !std::has_single_bit(ring_bytes) ||
      ring_bytes < kLeastRingBytes || ring_bytes > kMostRingBytes) {
    return unfit("has the wrong size, " + std::to_string(size) + " bytes");
  }
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (start == MAP_FAILED) {
    return errno == ENOMEM ? Error(Errc::no_resources,
                                   "cannot map shared memory; raise the limit on the address space "
                                   "(ulimit -v), or the sysctl vm.max_map_count")
                           : explain_errno(errno, "cannot map shared memory");
  }
  madvise(start, size, MADV_NOHUGEPAGE);  // Or, on some hosts, an idle connection would hold 2 MiB.
  return SharedMemory(static_cast<std::byte*>(start), size, side);
}

SharedMemory::SharedMemory(std::byte* start, size_t size, Side side)
    : start_(start, [size](std::byte* mapped) { munmap(mapped, size); }),
      size_(size),
      side_(side) {}

Ring SharedMemory::ring_from(Side writer) const {
  const size_t index = writer == Side::dialler ? 0 : 1;
  const size_t ring_bytes = ring_bytes_of(size_);
  return {reinterpret_cast<RingControl*>(start_.get()) + index,
          {start_.get() + kControlsBytes + index * ring_bytes, ring_bytes}};
}

void SharedMemory::release_pages(MutableBytes bytes) { advise_whole_pages(bytes, MADV_REMOVE); }

}  // namespace msgr::shm
