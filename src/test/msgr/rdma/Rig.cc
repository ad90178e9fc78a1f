#include "test/msgr/rdma/Rig.h"

namespace msgr::test {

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

}  // namespace msgr::test
