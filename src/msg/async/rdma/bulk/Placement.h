#pragma once

#include <optional>

#include "msg/async/SocketDelivery.h"
#include "msg/async/rdma/bulk/BulkQueuePair.h"
#include "msg/async/rdma/bulk/ReadAhead.h"

namespace msgr::rdma {

/// Chooses the memory in which each incoming piece lands. From best to worst, that is:
/// - the user's destination;
/// - a block for a whole section that the user has yet to reach, and will then adopt;
/// - a bounce buffer, from which the bytes are copied.
class Placement {
 public:
  struct Target {
    Pinned memory;
    size_t charged_bytes = 0;  ///< To give_back() once it has been delivered.
  };

  Placement(DeviceContext& context, const SocketDelivery& delivery);

  /// The tightest throttle on the peer.
  void set_limit(uint64_t bytes);
  /// Returns false if it overlaps the one before.
  [[nodiscard]] bool add_section(uint64_t offset, size_t size);
  /// As in ConnectedSocket.
  Buffer section_memory(uint64_t offset, size_t size);

  /// Memory for some of the `size` bytes at `offset`; or none, if they must wait. Pass `reserve`
  /// if nothing else is on its way: the answer is then always some.
  std::optional<Target> find(uint64_t offset, size_t size, const Pinned* reserve);
  void give_back(size_t charged_bytes) { read_ahead_.give_back(charged_bytes); }
  /// Call it whenever bytes have been delivered.
  void on_delivered() {
    if (!sections_.empty()) {
      follow_user();
    }
  }
  /// Lets go of the sections' blocks.
  void clear();

 private:
  struct Section {
    uint64_t offset;
    size_t size;
    Pinned block{};

    uint64_t end() const { return offset + size; }
  };

  Section* section_at(uint64_t offset);
  void follow_user();
  void drop_first_section();
  std::optional<Target> in_destination(size_t skipped, size_t size);
  void try_block(Section& section);
  std::optional<Target> bounce(size_t size, const Pinned* reserve);

  DeviceContext& context_;
  const SocketDelivery& delivery_;
  ReadAhead read_ahead_;
  boost::container::deque<Section> sections_;  // Until delivered.
  uint64_t sections_end_ = 0;
  uint64_t asked_until_ = 0;  // The user has memory for the sections that begin before it.
  unsigned wary_for_ = 0;     // How often the user must ask before blocks are used again.
};

}  // namespace msgr::rdma
