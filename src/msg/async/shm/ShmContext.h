#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "msg/async/Stack.h"
#include "msg/async/shm/Errands.h"
#include "msg/os/Stripes.h"

namespace msgr::shm {

/// The values of `ms_async_shm_single_copy`.
enum class SingleCopy { never, if_faster, always };

/// What one worker's sockets share. Only that worker writes it.
struct alignas(kCacheLineBytes) WorkerCommons {
  static constexpr size_t kScratchBytes = size_t{64} << 10U;

  static void add(std::atomic<uint64_t>& total, uint64_t amount) {
    total.store(total.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  /// Bytes that have no destination are copied here, out of the peer's reach, for on_data().
  Buffer scratch = Buffer::allocate(kScratchBytes);
  std::atomic<uint64_t> copied_bytes = 0;
  std::atomic<uint64_t> single_copy_bytes = 0;
  std::atomic<uint64_t> doorbells = 0;
};

/// What the sockets of one stack share. Thread-safe.
class ShmContext {
 public:
  explicit ShmContext(const Config& config)
      : polling(std::chrono::microseconds(config.get_uint("ms_async_polling_us"))),
        single_copy(single_copy_of(config.get("ms_async_shm_single_copy"))),
        checksums(config.get_bool("ms_async_shm_crc")) {}

  WorkerCommons& commons_of(const Worker& worker) {
    const std::lock_guard lock(mutex_);
    return commons_[&worker];
  }

  uint64_t total(std::atomic<uint64_t> WorkerCommons::* counter) const {
    const std::lock_guard lock(mutex_);
    uint64_t sum = 0;
    for (const auto& [worker, commons] : commons_) {
      sum += commons.*counter;
    }
    return sum;
  }

  /// The process has offered memory that the kernel cannot pin, such as a device's. Its next
  /// connections use the ring, or a lossless session would replay that offer for ever.
  void note_unreadable_memory(pid_t process) {
    constexpr size_t kMostRemembered = 1024;
    const std::lock_guard lock(mutex_);
    if (unreadable_.size() == kMostRemembered) {
      unreadable_.clear();
    }
    unreadable_.insert(process);
  }
  bool has_unreadable_memory(pid_t process) const {
    const std::lock_guard lock(mutex_);
    return unreadable_.contains(process);
  }

  const Errands errands{};
  const Duration polling;
  const SingleCopy single_copy;
  const bool checksums;

 private:
  static SingleCopy single_copy_of(std::string_view word) {
    return word == "never"    ? SingleCopy::never
           : word == "always" ? SingleCopy::always
                              : SingleCopy::if_faster;
  }

  mutable std::mutex mutex_;
  std::map<const Worker*, WorkerCommons> commons_;
  std::set<pid_t> unreadable_;
};

}  // namespace msgr::shm
