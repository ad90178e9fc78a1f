#pragma once

#include <algorithm>

#include "msg/async/rdma/device/Terms.h"
#include "msg/async/rdma/queues/DeviceContext.h"

namespace msgr::rdma {

/// A reliable connected queue pair, and its room in the CQs.
class QueuePair {
 public:
  /// One for bulk carries SENDs of one piece in one direction, with 1 entry in its other queue. It
  /// sends nothing inline, never uses the SRQ, and allows the peer no READ or WRITE.
  enum class Use { stream, bulk_send, bulk_receive };
  static constexpr uint32_t kBulkDepth = 256;

  QueuePair(DeviceContext& context, const Route& route) : context_(context), route_(route) {}
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  /// Leaves it in the INIT state.
  Error create(Use use = Use::stream);
  /// Describes it for the peer. Each call picks a new first packet number and flow label.
  QueuePairHello make_hello() const;
  /// Takes it to RTS.
  Error connect(const Terms& terms, const QueuePairHello& own, const QueuePairHello& peer);
  Error modify(ibv_qp_attr& attributes, int mask);
  /// For when librdmacm or the driver has connected it.
  void note_connected() { receiving_ = std::max(receiving_, Receiving::possible); }
  void on_last_wqe_reached() { receiving_ = Receiving::over; }
  /// Moves it to the error state. Returns whether it may still hold buffers of the SRQ.
  bool stop();
  bool is_stopped() const { return stopped_; }
  /// Must be called. Returns false if the device may go on using it.
  [[nodiscard]] bool destroy();
  /// After destroy(), once the CQs are rid of its completions.
  void release_completion_room();

  ibv_qp* get() const { return pair_.get(); }
  uint32_t number() const { return number_; }
  uint64_t serial() const { return serial_; }
  Use use() const { return use_; }
  /// Of the send queue.
  unsigned depth() const { return depth_; }
  /// Of the queue that carries the bulk: kBulkDepth, or less if the device grants less.
  uint32_t bulk_depth() const { return use_ == Use::bulk_receive ? receive_depth_ : depth_; }
  bool uses_srq() const { return use_ == Use::stream && context_.srq() != nullptr; }
  unsigned remote_access() const {
    return use_ == Use::stream ? IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE : 0;
  }
  unsigned inline_bytes() const { return inline_bytes_; }
  size_t max_request_bytes() const { return route_.max_message_bytes; }
  bool can_gather() const {
    return use_ == Use::stream && context_.device().limits().max_sge >= int{kMaxGatherPieces};
  }

 private:
  /// Whether it takes buffers from its receive queue.
  enum class Receiving { not_yet, possible, over };

  ibv_qp_cap wanted_capacity() const;
  Error create_with_most_inline(const ibv_qp_init_attr& wanted);
  ibv_ah_attr address_vector(const QueuePairHello& own, const QueuePairHello& peer) const;

  DeviceContext& context_;
  const Route& route_;
  Owned<ibv_qp> pair_;
  ibv_cq* completions_ = nullptr;
  size_t completion_room_ = 0;
  uint32_t number_ = 0;
  uint64_t serial_ = 0;
  Use use_ = Use::stream;
  unsigned depth_ = 0;
  unsigned receive_depth_ = 0;
  unsigned inline_bytes_ = 0;
  Receiving receiving_ = Receiving::not_yet;
  bool stopped_ = false;
};

}  // namespace msgr::rdma
