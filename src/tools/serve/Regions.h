#pragma once

#include <map>
#include <mutex>

#include "msg/Messenger.h"

namespace msgr::tool {

/// The memory that `msgr serve` exposes for puts and gets: one region for each connection that
/// asks. Thread-safe.
class Regions {
 public:
  /// Gets the packed key.
  using KeyCallback = Callback<void(const Result<std::string>&)>;

  void expose(Messenger& messenger, const ConnectionRef& connection, uint64_t size,
              KeyCallback done);
  /// Empty unless the part lies within the connection's region.
  Buffer part_of(const ConnectionRef& connection, uint64_t offset, uint64_t size);
  /// Frees the regions of connections that have lost their socket, and with it their key.
  void drop_unreachable();

 private:
  struct Region {
    Buffer memory;
    Exposure exposure{};
  };

  Result<Buffer> add(Messenger& messenger, const ConnectionRef& connection, uint64_t size);

  std::mutex mutex_;
  std::map<ConnectionRef, Region> regions_;
};

}  // namespace msgr::tool
