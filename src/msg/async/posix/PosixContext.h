#pragma once

#include <map>
#include <mutex>

#include "msg/async/tcp/TcpContext.h"
#include "msg/async/tcp/TcpReader.h"

namespace msgr {

class PosixSocket;

/// What a worker's sockets share. Only that worker touches it.
struct PosixCommons {
  Buffer scratch = Buffer::allocate(TcpReader::kScratchBytes);
  /// The socket that last had input. Only that one may be polled.
  PosixSocket* latest_reader = nullptr;
};

/// What the sockets and listeners of one `async+posix` stack share. Thread-safe.
class PosixContext : public TcpContext {
 public:
  using TcpContext::TcpContext;

  PosixCommons& commons_of(const Worker& worker) {
    const std::lock_guard lock(mutex_);
    return commons_[&worker];
  }

 private:
  std::mutex mutex_;
  std::map<const Worker*, PosixCommons> commons_;
};

}  // namespace msgr
