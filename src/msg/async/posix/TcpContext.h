#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "msg/async/Stack.h"
#include "msg/async/posix/SocketHandle.h"

namespace msgr {

/// What the sockets and listeners of one TCP stack share. Thread-safe.
class TcpContext {
 public:
  static constexpr size_t kScratchBytes = size_t{256} << 10U;

  TcpContext(const StackContext& context, std::string reason);

  /// A non-blocking socket of that address's family, with the `ms_tcp_*` options set. Accepted
  /// sockets inherit them. `action` begins the message of an error.
  Result<SocketHandle> open(const SocketAddress& address, std::string_view action) const;

  /// The kScratchBytes that all of a worker's sockets read into, so that none needs a buffer.
  std::byte* scratch_for(const Worker& worker);

  const Logger log;
  const std::string stack_reason;
  const int listen_backlog;
  std::atomic<uint64_t> copied_bytes = 0;

 private:
  const bool no_delay_;
  const int receive_buffer_bytes_;

  std::mutex mutex_;
  std::map<const Worker*, Buffer> scratch_;
};

}  // namespace msgr
