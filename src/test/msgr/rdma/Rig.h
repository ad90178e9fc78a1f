#pragma once

#include "test/msgr/stack/contract/Host.h"
#include "test/msgr/stack/contract/RemoteCalls.h"

namespace msgr::test {

/// Makes an end move bulk data as release 0.1 does.
inline constexpr const char* kWithOffers = "ms_async_rdma_bulk_queue_pair=false";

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

}  // namespace msgr::test
