// Mapping memory to see whether it is there would take it from other threads for that moment, so
// this reads what makes an allocation fail: the process's limits, and strict overcommit.

#include "msg/async/memory/Headroom.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace msgr {
namespace {

/// The text of a file in /proc, read without allocating. It is empty if it cannot be read.
class ProcFile {
 public:
  explicit ProcFile(const char* path) {
    if (const int file = open(path, O_RDONLY | O_CLOEXEC); file >= 0) {
      [[maybe_unused]] const ssize_t size = read(file, text_.data(), text_.size() - 1);
      close(file);
    }
  }

  /// The number after `label`, or 0.
  uint64_t number(const char* label) const {
    const char* place = std::strstr(text_.data(), label);
    return place == nullptr ? 0 : std::strtoull(place + std::strlen(label), nullptr, 10);
  }
  uint64_t bytes(const char* label) const { return number(label) << 10U; }

 private:
  std::array<char, 4096> text_{};
};

bool is_under_limit(decltype(RLIMIT_AS) resource, const char* label, size_t more_bytes) {
  rlimit limit{};
  return getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
         ProcFile("/proc/self/status").bytes(label) + more_bytes <= limit.rlim_cur;
}

bool may_commit(size_t bytes) {
  static const bool is_strict = ProcFile("/proc/sys/vm/overcommit_memory").number("") == 2;
  if (!is_strict) {
    return true;
  }
  const ProcFile system("/proc/meminfo");
  const uint64_t limit = system.bytes("CommitLimit:");
  return limit == 0 || system.bytes("Committed_AS:") + bytes <= limit;
}

}  // namespace

bool has_headroom(size_t bytes) {
  return is_under_limit(RLIMIT_AS, "VmSize:", bytes) &&
         is_under_limit(RLIMIT_DATA, "VmData:", bytes) && may_commit(bytes);
}

bool HeadroomMeter::check() {
  if (has_headroom(kHeadroomForSmallBytes)) {
    return true;
  }
  // That much cannot be mapped, so this succeeds only within what the allocator holds already.
  void* volatile block = std::malloc(kHeadroomForSmallBytes);
  const bool fits = block != nullptr;
  std::free(block);
  return fits;
}

}  // namespace msgr
