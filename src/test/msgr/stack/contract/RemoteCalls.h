#pragma once

#include <future>
#include <stdexcept>

#include "msg/async/RemoteMemory.h"
#include "test/msgr/stack/contract/Probe.h"
#include "test/msgr/support/Environment.h"

namespace msgr::test {

/// Notes when the last reference to a buffer has gone.
class Release {
 public:
  Buffer watch(const Buffer& buffer) {
    return buffer.with_release([released = released_] { *released = true; });
  }
  bool has_happened() const { return *released_; }
  [[nodiscard]] bool await() const {
    return eventually([this] { return has_happened(); });
  }

 private:
  std::shared_ptr<std::atomic<bool>> released_ = std::make_shared<std::atomic<bool>>();
};

// Each of these starts an operation of RemoteMemory. The test fails if it completes
// twice, within the call, or away from the worker.
std::future<Result<RemoteToken>> expose(Probe& owner, Buffer memory, Access access);
std::future<Error> revoke(Probe& owner, RemoteToken token);
std::future<Error> put(Probe& user, RemoteToken token, uint64_t offset, BufferList source);
std::future<Error> get(Probe& user, RemoteToken token, uint64_t offset, BufferList destination);
std::future<Error> when_released(Probe& owner);

/// Throws if the result does not come.
template <typename Value>
Value result_of(std::future<Value> future) {
  if (future.wait_for(kPatience) != std::future_status::ready) {
    throw std::runtime_error("a one-sided operation never completed");
  }
  return future.get();
}
inline Errc code_of(std::future<Error> future) { return result_of(std::move(future)).code(); }

}  // namespace msgr::test
