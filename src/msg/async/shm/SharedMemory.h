#pragma once

#include <memory>

#include "msg/Error.h"
#include "msg/async/shm/Layout.h"
#include "msg/os/Descriptor.h"

namespace msgr::shm {

enum class Side { dialler, acceptor };

/// One end's mapping of a connection's memory. The memory has no name, so it goes with its last
/// mapping, however the two processes end. Copies share the mapping.
class SharedMemory {
 public:
  /// Makes the memory, sealed against any change of size. Its pages exist only once they are used.
  static Result<Descriptor> create();
  /// Refuses memory whose other holder could make an access fail. `memory` may be closed
  /// afterwards.
  static Result<SharedMemory> map(const Descriptor& memory, Side side);

  Ring outgoing() const { return ring_from(side_); }
  Ring incoming() const {
    return ring_from(side_ == Side::dialler ? Side::acceptor : Side::dialler);
  }

  /// Gives the whole pages within `bytes` back to the kernel. They read as zeros afterwards. It
  /// takes a lock that the peer can hold for as long as it likes.
  static void release_pages(MutableBytes bytes);

 private:
  SharedMemory(std::byte* start, size_t size, Side side);
  Ring ring_from(Side writer) const;

  std::shared_ptr<std::byte> start_;
  size_t size_;
  Side side_;
};

}  // namespace msgr::shm
