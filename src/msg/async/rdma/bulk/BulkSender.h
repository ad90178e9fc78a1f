#pragma once

#include "msg/async/rdma/bulk/BulkDialler.h"
#include "msg/async/rdma/bulk/PathWindow.h"
#include "msg/async/rdma/bulk/StepPlanner.h"

namespace msgr::rdma {

/// A connection's outgoing bulk data. It announces pieces, and SENDs each when the peer has posted
/// memory for it. Bytes that are not pinned are copied only then, so a peer that does not read
/// holds none of our pinned memory.
class BulkSender {
 public:
  BulkSender(const BulkParent& parent, ControlChannel& control, size_t payload_bytes);

  BulkDialler& dialler() { return dialler_; }
  void mark_section(uint64_t offset, size_t size) { planner_.mark_section(offset, size); }

  /// How many of the `waiting` bytes go by plain SENDs first. If none, call send_step().
  size_t plain_bytes(size_t waiting) {
    const size_t plain = planner_.plain_bytes(waiting, awaits_peer());
    if (plain > 0 || dialler_.is_usable()) {
      return plain;
    }
    dialler_.retry();
    return waiting;
  }
  void on_plain_sent(size_t size) { planner_.on_plain_sent(size); }
  /// Returns false if it could take nothing.
  bool send_step(BufferList& bytes);
  /// Whether that was for a reason of its own, which still holds.
  bool is_waiting();

  /// Returns false if the peer has broken the rules.
  [[nodiscard]] bool on_ready(Bytes sizes);
  void advance() {
    if (is_busy()) {
      reclaim();
      send_ready_pieces();
    }
  }
  void tick();
  /// Lets go of what has not been sent.
  void stop();

  /// Whether the peer has yet to take some bulk data.
  bool awaits_peer() const { return outstanding_bytes() > 0; }
  /// Whether the queue pair is needed.
  bool is_busy() const { return awaits_peer() || !in_flight_.empty(); }

 private:
  enum class Source : uint8_t { direct, staging_block, reserve };

  size_t outstanding_bytes() const { return std::max(window_.unconfirmed_bytes(), unsent_bytes_); }
  size_t window_bytes() const;
  bool has_window() const { return outstanding_bytes() < window_bytes() && !window_.must_drain(); }
  void reclaim();
  void send_ready_pieces();
  bool send_front(BulkQueuePair& pair, size_t size);

  DeviceContext& context_;
  ControlChannel& control_;
  const size_t body_bytes_;
  BulkDialler dialler_;
  StepPlanner planner_;
  PathWindow window_;
  bool waiting_ = false;

  boost::container::deque<BulkPiece> unsent_;
  size_t unsent_bytes_ = 0;
  boost::container::deque<uint32_t> ready_;  // The peer's receives, which cover the front of that.
  size_t ready_pieces_ = 0;                  // How many pieces they cover in full,
  size_t ready_rest_bytes_ = 0;              // and how much of the next.

  boost::container::deque<Source> in_flight_;
  size_t staging_blocks_ = 0;
  bool uses_reserve_ = false;
};

}  // namespace msgr::rdma
