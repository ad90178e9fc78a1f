#include "test/msgr/stack/contract/RemoteCalls.h"

#include <gtest/gtest.h>

namespace msgr::test {
namespace {

/// `begin(memory, complete)` runs on the socket's worker.
template <typename Value, typename Begin>
std::future<Value> start_operation(Probe& probe, Begin begin) {
  struct Outcome {
    std::promise<Value> promise;
    std::atomic<bool> completed = false;
  };
  const auto outcome = std::make_shared<Outcome>();
  std::future<Value> future = outcome->promise.get_future();
  probe.with_socket([&](ConnectedSocket& socket) {
    RemoteMemory* memory = socket.remote_memory();
    if (memory == nullptr) {
      throw std::runtime_error("the socket offers no RemoteMemory");
    }
    begin(*memory, [outcome, &worker = probe.worker()](Value value) {
      EXPECT_TRUE(worker.is_current()) << "a completion ran on another thread";
      ASSERT_FALSE(outcome->completed.exchange(true)) << "a completion ran twice";
      outcome->promise.set_value(std::move(value));
    });
    EXPECT_FALSE(outcome->completed) << "a completion ran within the call that started it";
  });
  return future;
}

}  // namespace

std::future<Result<RemoteToken>> expose(Probe& owner, Buffer memory, Access access) {
  return start_operation<Result<RemoteToken>>(owner,
                                              [&](RemoteMemory& remote, const auto& complete) {
                                                remote.expose(std::move(memory), access, complete);
                                              });
}

std::future<Error> revoke(Probe& owner, RemoteToken token) {
  return start_operation<Error>(owner, [&](RemoteMemory& remote, const auto& complete) {
    remote.revoke(token, [complete] { complete({}); });
  });
}

std::future<Error> put(Probe& user, RemoteToken token, uint64_t offset, BufferList source) {
  return start_operation<Error>(user, [&](RemoteMemory& remote, const auto& complete) {
    remote.put(token, offset, std::move(source), complete);
  });
}

std::future<Error> get(Probe& user, RemoteToken token, uint64_t offset, BufferList destination) {
  return start_operation<Error>(user, [&](RemoteMemory& remote, const auto& complete) {
    remote.get(token, offset, std::move(destination), complete);
  });
}

std::future<Error> when_released(Probe& owner) {
  return start_operation<Error>(owner, [&](RemoteMemory& remote, const auto& complete) {
    remote.when_released([complete] { complete({}); });
  });
}

}  // namespace msgr::test
