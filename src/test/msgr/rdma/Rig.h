#pragma once

#include <future>

#include "msg/async/RemoteMemory.h"
#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {

/// Two hosts with one connection between them.
struct Peers {
  explicit Peers(const std::string& options = {}) : Peers(options, options) {}
  Peers(const std::string& client_options, const std::string& server_options);

  Host server;
  Host client;
  Listener& listener = server.serve();
  Link link = link_up(client, listener);
  Probe& near = link.dialled;
  Probe& far = link.accepted;
};

HostOptions with_stack(std::string_view type, std::string options = {});

uint64_t copied_bytes(const Host& host);
uint64_t pinned_bytes(const Host& host);
/// A pattern in memory from the host's stack.
Buffer stack_pattern(const Host& host, size_t size, uint64_t seed);
/// Like transfer(), but into `destination`.
testing::AssertionResult place(Probe& from, Probe& to, const BufferList& bytes,
                               const BufferList& destination);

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

// Each of these starts an operation of RemoteMemory. A second completion ends the program.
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
