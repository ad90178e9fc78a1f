#pragma once

#include <map>
#include <mutex>

#include "msg/async/tcp/SpinReader.h"
#include "msg/async/tcp/TcpContext.h"
#include "msg/async/tcp/TcpReader.h"

namespace msgr {

/// What a worker's sockets share. Only that worker touches it.
struct PosixCommons {
  Buffer scratch = Buffer::allocate(TcpReader::kScratchBytes);
  SpinReader spin_reader;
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
