#pragma once

#include <infiniband/verbs.h>

#include <boost/container/deque.hpp>
#include <vector>

#include "msg/async/rdma/wire/PiecesStep.h"

namespace msgr::rdma {

/// Bytes of the outgoing stream that go over the bulk queue pair.
struct BulkPiece {
  BufferList bytes;
  ibv_mr* region = nullptr;  ///< If set, `bytes` is one buffer. If not, it must be staged.
};

/// Decides which bytes of the outgoing stream are bulk data, and cuts them into pieces. No I/O.
///
/// Bulk data costs a round trip more than a plain SEND. So bytes are bulk data only when much is
/// waiting, or when they are a marked section that would queue behind other bulk data anyway.
class StepPlanner {
 public:
  /// The most in a piece that must be staged.
  static constexpr size_t kMaxStagedBytes = size_t{64} << 10U;

  struct Limits {
    size_t threshold_bytes = 0;  ///< How much must be waiting.
    size_t body_bytes = 0;       ///< Of a step.
    size_t piece_bytes = 0;
  };
  /// Returns null if the buffer cannot be pinned.
  using Pin = Callback<ibv_mr*(const Buffer&)>;

  StepPlanner(const Limits& limits, Pin pin) : limits_(limits), pin_(std::move(pin)) {}

  /// As in ConnectedSocket.
  void mark_section(uint64_t offset, size_t size);

  /// How many of the `waiting` bytes go by plain SENDs first. If none, call plan().
  /// `busy`: earlier bulk data is still on its way.
  size_t plain_bytes(size_t waiting, bool busy) {
    if (marks_.empty() && waiting < limits_.threshold_bytes && offset_ >= bulk_until_) {
      return waiting;
    }
    const size_t plain = bytes_before_bulk(waiting, busy);
    return plain == waiting || plain > inline_room() ? plain : 0;
  }
  void on_plain_sent(size_t size) { offset_ += size; }
  /// Whether the next bulk data is part of a marked section.
  bool is_at_section() const { return offset_ >= bulk_until_ || in_section_; }

  /// Takes the next step from `bytes`, and appends its pieces to `pieces`. It adds none once they
  /// have reached `budget_bytes`, which is not 0.
  PiecesStep plan(BufferList& bytes, size_t budget_bytes,
                  boost::container::deque<BulkPiece>& pieces);

 private:
  struct Mark {
    uint64_t offset;
    size_t size;
  };
  struct Cut {
    size_t size;
    ibv_mr* region;
  };

  size_t inline_room() const { return limits_.body_bytes - PiecesStep::kMaxTableBytes; }
  size_t bytes_before_bulk(size_t waiting, bool busy);
  Cut cut_piece(const BufferList& bytes) const;

  const Limits limits_;
  const Pin pin_;
  boost::container::deque<Mark> marks_;
  uint64_t offset_ = 0;      // Of the next byte in the stream.
  uint64_t bulk_until_ = 0;  // The bytes before this offset have been chosen as bulk data,
  bool in_section_ = false;  // and whether they are a marked section.
};

}  // namespace msgr::rdma
