#include "msg/async/memory/Reserve.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <mutex>
#include <new>

#include "msg/async/memory/BlockCache.h"

namespace msgr {
namespace {

/// Untouched memory. A mapping is best, since any thread can use what it frees. But the heap may
/// keep for good what a burst has freed, and then that is the only memory there is.
struct ReservePiece {
  static ReservePiece mapped(size_t size) {
    void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return {memory == MAP_FAILED ? nullptr : memory, size};
  }
  static ReservePiece from_heap(size_t size) { return {std::malloc(size), 0}; }

  /// Returns whether it held any memory.
  bool release() const {
    if (memory == nullptr) {
      return false;
    }
    if (mapped_bytes > 0) {
      munmap(memory, mapped_bytes);
    } else {
      std::free(memory);
    }
    return true;
  }

  void* volatile memory;  // Or the compiler may take a malloc() that is freed at once to succeed.
  size_t mapped_bytes;
};

/// It has no destructor, since workers may still run while the process exits.
struct ReserveState {
  std::mutex mutex;
  std::array<ReservePiece, Reserve::kPieces> pieces{};  // The missing ones come first.
  std::new_handler next_handler = nullptr;
};
ReserveState reserve_state;

/// The lower of `ulimit -v` and `ulimit -d`, or RLIM_INFINITY.
rlim_t memory_limit_bytes() {
  rlimit address_space{RLIM_INFINITY, RLIM_INFINITY};
  rlimit data = address_space;
  getrlimit(RLIMIT_AS, &address_space);
  getrlimit(RLIMIT_DATA, &data);
  return std::min(address_space.rlim_cur, data.rlim_cur);
}

/// glibc gives each thread a heap of its own, which counts against these limits at its largest for
/// good. One burst on one worker would leave the others with nothing.
void share_one_heap_if_tight() {
  constexpr rlim_t kTightBytes = rlim_t{1} << 30U;
  if (memory_limit_bytes() < kTightBytes) {
    mallopt(M_ARENA_MAX, 1);
  }
}

}  // namespace

void Reserve::install() {
  struct Installation {
    Installation() {
      share_one_heap_if_tight();
      const auto unlock = [] { reserve_state.mutex.unlock(); };
      pthread_atfork([] { reserve_state.mutex.lock(); }, unlock, unlock);
      const std::lock_guard lock(reserve_state.mutex);
      missing_ = kPieces;
      reserve_state.next_handler = std::set_new_handler(on_failed_new);
    }
    // The library may be unloaded.
    ~Installation() {
      if (std::get_new_handler() == on_failed_new) {
        std::set_new_handler(reserve_state.next_handler);
      }
    }
  };
  static const Installation kInstallation;
  refill();
}

void Reserve::on_failed_new() {
  std::unique_lock lock(reserve_state.mutex);
  if (missing_ < kPieces) {
    reserve_state.pieces[missing_++].release();
    return;
  }
  const std::new_handler next = reserve_state.next_handler;
  lock.unlock();
  if (next == nullptr) {
    throw std::bad_alloc();
  }
  next();
}

void Reserve::refill() {
  const std::lock_guard lock(reserve_state.mutex);
  while (missing_ > 0) {
    ReservePiece piece = ReservePiece::mapped(kPieceBytes);
    if (piece.memory == nullptr) {
      piece = ReservePiece::from_heap(kPieceBytes);
    }
    if (piece.memory == nullptr) {
      return;
    }
    reserve_state.pieces[--missing_] = piece;
  }
}

bool Reserve::refill_for(Use use) {
  BlockCache::clear_all();
  refill();
  return has_enough_for(use);
}

// Trying takes the memory from other threads for a moment, which the reserve makes harmless. The
// heap is asked for more, so that it answers from what it has freed and not by growing a little.
bool leaves_margin(size_t size, size_t margin) {
  return margin == 0 || memory_limit_bytes() == RLIM_INFINITY ||
         ReservePiece::mapped(size + margin).release() ||
         ReservePiece::from_heap(size + 2 * margin).release();
}

}  // namespace msgr
