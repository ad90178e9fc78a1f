#pragma once

#include <memory>

#include "msg/Error.h"
#include "msg/async/shm/Layout.h"
#include "msg/os/Descriptor.h"

namespace msgr::shm {

enum class Side { dialler, acceptor };

/// One end's mapping of a connection's memory. The memory has no name, so it goes with its last
/// mapping, however the two processes end.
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

  /// Gives the whole pages within `bytes` back to the kernel. They read as zeros afterwards.
  static void release_pages(MutableBytes bytes);

 private:
  struct Unmap {
    void operator()(std::byte* start) const;
    size_t size;
  };

  SharedMemory(std::byte* start, size_t size, Side side) : start_(start, {size}), side_(side) {}
  Ring ring_from(Side writer) const;

  std::unique_ptr<std::byte, Unmap> start_;
  Side side_;
};

}  // namespace msgr::shm
