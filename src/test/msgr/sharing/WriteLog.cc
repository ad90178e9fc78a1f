#include "test/msgr/sharing/WriteLog.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <cstdlib>
#include <cstring>
#include <new>

#include "msg/os/Stripes.h"
#include "test/msgr/verbs/StandIn.h"

// This file is not instrumented, but an inline function may be linked from one that is. So what
// runs for each write uses builtins and not std::atomic, and is guarded by `busy`.

namespace msgr::test {
namespace {

struct Line {
  uintptr_t number;  // 0 while the entry is free.
  size_t worker;     // The one that wrote last.
  uint64_t moves;
  const void* code;  // That made the last move.
};

constexpr size_t kLines = 1 << 18;
Line lines[kLines];
bool is_logging = false;
thread_local bool busy = false;
thread_local const void* latest_caller = nullptr;

Line& line_at(uintptr_t number) {
  for (size_t probe = 0; probe < kLines; ++probe) {
    Line& line = lines[(number * 2654435761 + probe) % kLines];
    if (__atomic_load_n(&line.number, __ATOMIC_RELAXED) == 0) {
      __sync_bool_compare_and_swap(&line.number, 0, number);
    }
    if (__atomic_load_n(&line.number, __ATOMIC_RELAXED) == number) {
      return line;
    }
  }
  std::abort();
}

void log_write(const volatile void* address, const void* code) {
  if (busy || !__atomic_load_n(&is_logging, __ATOMIC_RELAXED)) {
    return;
  }
  busy = true;
  if (const size_t worker = ThreadStripe::index(); worker != 0) {
    Line& line = line_at(reinterpret_cast<uintptr_t>(address) / kCacheLineBytes);
    if (__atomic_load_n(&line.worker, __ATOMIC_RELAXED) != worker && !standin::in_call()) {
      __atomic_store_n(&line.worker, worker, __ATOMIC_RELAXED);
      __atomic_store_n(&line.code, code, __ATOMIC_RELAXED);
      __atomic_add_fetch(&line.moves, 1, __ATOMIC_RELAXED);
    }
  }
  busy = false;
}

void* allocate_lines(size_t size) {
  void* memory =
      std::aligned_alloc(kCacheLineBytes, (size / kCacheLineBytes + 1) * kCacheLineBytes);
  return memory != nullptr ? memory : throw std::bad_alloc();
}

}  // namespace

void clear_write_log() { std::memset(lines, 0, sizeof lines); }

void set_logging_writes(bool logging) { __atomic_store_n(&is_logging, logging, __ATOMIC_RELAXED); }

std::vector<std::string> lines_that_moved(uint64_t times) {
  std::vector<std::string> found;
  for (const Line& line : lines) {
    if (Dl_info module; line.moves >= times && dladdr(line.code, &module) != 0) {
      found.push_back(fmt::format(
          "{} moves; see addr2line -Cfie {} {:#x}", line.moves, module.dli_fname,
          static_cast<const char*>(line.code) - static_cast<const char*>(module.dli_fbase)));
    }
  }
  return found;
}

}  // namespace msgr::test

void* operator new(size_t size) { return msgr::test::allocate_lines(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

// The calls that GCC's -fsanitize=thread makes. Every atomic operation is sequentially consistent.
// NOLINTBEGIN

#define LOG(address) msgr::test::log_write(address, __builtin_return_address(0))
#define ACCESSES(bytes)             \
  void __tsan_read##bytes(void*) {} \
  void __tsan_write##bytes(void* address) { LOG(address); }
#define UPDATE(bits, name, builtin)                                                            \
  uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value, int) { \
    LOG(at);                                                                                   \
    return builtin(at, value, __ATOMIC_SEQ_CST);                                               \
  }
#define COMPARE(bits, name)                                                          \
  bool __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t* expected,    \
                                    uint##bits##_t value, int, int) {                \
    LOG(at);                                                                         \
    return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, \
                                       __ATOMIC_SEQ_CST);                            \
  }
#define ATOMICS(bits)                                                               \
  uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t* at, int) {        \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                                   \
  }                                                                                 \
  void __tsan_atomic##bits##_store(uint##bits##_t* at, uint##bits##_t value, int) { \
    LOG(at);                                                                        \
    __atomic_store_n(at, value, __ATOMIC_SEQ_CST);                                  \
  }                                                                                 \
  UPDATE(bits, exchange, __atomic_exchange_n)                                       \
  UPDATE(bits, fetch_add, __atomic_fetch_add)                                       \
  UPDATE(bits, fetch_sub, __atomic_fetch_sub)                                       \
  COMPARE(bits, compare_exchange_strong)                                            \
  COMPARE(bits, compare_exchange_weak)

extern "C" {

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)
ATOMICS(8)
ATOMICS(16)
ATOMICS(32)
ATOMICS(64)

void __tsan_init() {}
void __tsan_func_entry(void* caller) { msgr::test::latest_caller = caller; }
void __tsan_func_exit() {}
void __tsan_acquire(void*) {}
void __tsan_release(void*) {}
void __tsan_read_range(void*, size_t) {}
void __tsan_write_range(void* address, size_t) { LOG(address); }
void __tsan_vptr_update(void* address, void*) { LOG(address); }
void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static const auto lock =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  msgr::test::log_write(mutex, msgr::test::latest_caller);  // Not std::mutex, but its user.
  return lock(mutex);
}
}

// NOLINTEND
