#pragma once

#include <atomic>

#include "msg/async/Stack.h"
#include "msg/os/SocketHandle.h"
#include "msg/os/Stripes.h"

namespace msgr {

/// What the sockets and listeners of one TCP stack share. Thread-safe.
class TcpContext {
 public:
  explicit TcpContext(const StackContext& context);

  /// A non-blocking socket of that address's family, with the `ms_tcp_*` options set and TCP
  /// keepalives on. Accepted sockets inherit both. `action` begins the message of an error.
  Result<SocketHandle> open(const SocketAddress& address, std::string_view action) const;

  void count_copy(size_t size) { copied_bytes_.own().fetch_add(size, std::memory_order_relaxed); }
  uint64_t copied_bytes() const {
    uint64_t total = 0;
    copied_bytes_.for_each([&total](const std::atomic<uint64_t>& part) { total += part; });
    return total;
  }

  const Logger log;
  const int listen_backlog;
  const bool workers_spin;
  const int least_unsent_bytes;
  /// See WakeThreshold. It would not help a worker that spins, and would crowd a fixed buffer.
  const bool may_gather_input;

 private:
  const bool no_delay_;
  const int receive_buffer_bytes_;
  const int traffic_class_;

  Striped<std::atomic<uint64_t>> copied_bytes_;
};

}  // namespace msgr
