#include "msg/async/memory/Reserve.h"

#include <malloc.h>
#include <pthread.h>

#include <array>
#include <mutex>
#include <new>

#include "msg/async/memory/BlockCache.h"
#include "msg/os/MemoryLimit.h"

namespace msgr {
namespace {

/// It has no destructor, since workers may still run while the process exits.
struct ReserveState {
  std::mutex mutex;
  std::array<UntouchedMemory, Reserve::kPieces> pieces{};  // The missing ones come first.
  std::new_handler next_handler = nullptr;
};
ReserveState reserve_state;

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
    UntouchedMemory piece = UntouchedMemory::mapped(kPieceBytes);
    if (piece.memory == nullptr) {
      piece = UntouchedMemory::from_heap(kPieceBytes);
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

}  // namespace msgr
