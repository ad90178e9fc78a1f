#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

/// `begin(memory, complete)` runs on the socket's worker.
template <typename Value, typename Begin>
std::future<Value> start_operation(Probe& probe, Begin begin) {
  auto promise = std::make_shared<std::promise<Value>>();
  std::future<Value> future = promise->get_future();
  probe.with_socket([&](ConnectedSocket& socket) {
    begin(*socket.remote_memory(), [promise, &worker = probe.worker()](Value value) {
      EXPECT_TRUE(worker.is_current());
      promise->set_value(std::move(value));
    });
    EXPECT_NE(future.wait_for(Duration()), std::future_status::ready)
        << "it completed within the call";
  });
  return future;
}

}  // namespace

Peers::Peers(const std::string& client_options, const std::string& server_options)
    : server({.options = server_options}), client({.options = client_options}) {}

HostOptions with_stack(std::string_view type, std::string options) {
  return {.options = std::move(options), .factory = builtin_stacks().at(std::string(type))};
}

uint64_t copied_bytes(const Host& host) { return host.stack().stats().copied_bytes; }
uint64_t pinned_bytes(const Host& host) { return host.stack().stats().pinned_bytes; }

Buffer stack_pattern(const Host& host, size_t size, uint64_t seed) {
  Buffer buffer = host.stack().allocate(size);
  fill_pattern(buffer.bytes(), seed);
  return buffer;
}

testing::AssertionResult place(Probe& from, Probe& to, const BufferList& bytes,
                               const BufferList& destination) {
  to.receive_into(destination);
  return transfer(from, to, bytes);
}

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
