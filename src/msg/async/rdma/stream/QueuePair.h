#pragma once

#include "msg/async/rdma/stream/DeviceContext.h"

namespace msgr::rdma {

inline constexpr uint8_t kRnrTimer640us = 12;

/// What two hellos agree on.
struct Terms {
  static Terms between(const QueuePairHello& own, const QueuePairHello& peer);

  ibv_mtu mtu = IBV_MTU_256;
  size_t message_bytes = 0;
  uint8_t read_depth = 0;
  bool pulls = false;
  bool use_cm = false;
};

/// A reliable connected queue pair, and its room in the CQs.
class QueuePair {
 public:
  explicit QueuePair(DeviceContext& device_context) : device_context_(device_context) {}
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  /// Leaves it in the INIT state.
  Error create(const Route& route);
  /// Takes it to RTS.
  Error connect(const Route& route, const QueuePairHello& own, const QueuePairHello& peer);
  Error modify(ibv_qp_attr& attributes, int mask);
  /// For one that something else has connected.
  void note_connected() { may_have_received_ = true; }
  /// Moves it to the error state. Returns whether it may still hold buffers of the SRQ.
  bool stop();
  /// Must be called. Returns false if the device may go on using it.
  [[nodiscard]] bool destroy();
  /// After destroy(), once the CQs are rid of its completions.
  void release_completion_room();

  ibv_qp* get() const { return pair_.get(); }
  uint32_t number() const { return number_; }
  uint64_t serial() const { return serial_; }
  unsigned depth() const { return depth_; }
  unsigned inline_bytes() const { return inline_bytes_; }
  bool can_gather() const {
    return device_context_.device().limits().max_sge >= int{kMaxGatherPieces};
  }

 private:
  ibv_ah_attr address_vector(const Route& route, const QueuePairHello& own,
                             const QueuePairHello& peer) const;

  DeviceContext& device_context_;
  Owned<ibv_qp> pair_;
  ibv_cq* completions_ = nullptr;
  size_t completion_room_ = 0;
  uint32_t number_ = 0;
  uint64_t serial_ = 0;
  unsigned depth_ = 0;
  unsigned inline_bytes_ = 0;
  bool may_have_received_ = false;
};

}  // namespace msgr::rdma
