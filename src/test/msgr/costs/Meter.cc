#include "test/msgr/costs/Meter.h"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

std::atomic<uint64_t> allocations = 0;
std::atomic<uint64_t> locks = 0;

void count(std::atomic<uint64_t>& counter) { counter += standin::in_call() ? 0 : 1; }

void* counted(void* memory) {
  if (memory == nullptr) {
    throw std::bad_alloc();
  }
  count(allocations);
  return memory;
}

}  // namespace

Reading read_meter() { return {allocations, locks}; }

}  // namespace msgr::test

void* operator new(size_t size) { return msgr::test::counted(std::malloc(size)); }
void* operator new(size_t size, std::align_val_t alignment) {
  return msgr::test::counted(std::aligned_alloc(static_cast<size_t>(alignment), size));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static const auto lock =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  msgr::test::count(msgr::test::locks);
  return lock(mutex);
}
