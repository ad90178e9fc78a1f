#include "msg/async/rdma/stream/QueuePair.h"

#include <algorithm>

namespace msgr::rdma {
namespace {

constexpr uint8_t kHopLimit = 64;

}  // namespace

Terms Terms::between(const QueuePairHello& own, const QueuePairHello& peer) {
  const uint8_t read_depth = std::min(own.read_depth, peer.read_depth);
  return {.mtu = static_cast<ibv_mtu>(std::min(own.mtu, peer.mtu)),
          .message_bytes = std::min(own.buffer_bytes, peer.buffer_bytes),
          .read_depth = read_depth,
          .pulls = own.has(QueuePairHello::can_pull) && peer.has(QueuePairHello::can_pull) &&
                   read_depth > 0,
          .use_cm = own.has(QueuePairHello::use_cm) || peer.has(QueuePairHello::use_cm)};
}

Error QueuePair::create(const Route& route) {
  Device& device = device_context_.device();
  depth_ =
      std::min<unsigned>(device_context_.settings().send_queue_depth, device.limits().max_qp_wr);
  const unsigned receive_depth = device_context_.srq() != nullptr ? 0 : kMaxWindow;
  const Result<ibv_cq*> completions = device_context_.completions().reserve(depth_ + receive_depth);
  if (!completions) {
    return completions.error();
  }
  completions_ = *completions;
  completion_room_ = depth_ + receive_depth;
  serial_ = device.next_serial();

  // No verb tells how much a device can send inline.
  for (const unsigned inline_bytes : {kMaxInlineBytes, 96U, 48U, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.qp_context = reinterpret_cast<void*>(serial_);
    wanted.qp_type = IBV_QPT_RC;
    wanted.send_cq = completions_;
    wanted.recv_cq =
        device_context_.srq() != nullptr ? device_context_.srq_completions() : completions_;
    wanted.srq = device_context_.srq();
    wanted.cap = {.max_send_wr = depth_,
                  .max_recv_wr = receive_depth,
                  .max_send_sge = can_gather() ? kMaxGatherPieces : 1,
                  .max_recv_sge = std::min(receive_depth, 1U),
                  .max_inline_data = inline_bytes};
    pair_.reset(ibv_create_qp(device.domain(), &wanted));
    inline_bytes_ = inline_bytes;
    if (pair_ || errno != EINVAL) {
      break;
    }
  }
  if (!pair_) {
    return device.error(errno, "ibv_create_qp");
  }
  number_ = pair_->qp_num;
  device_context_.tallies().queue_pairs.add(1);

  ibv_qp_attr init{};
  init.qp_state = IBV_QPS_INIT;
  init.port_num = route.port;
  init.pkey_index = route.partition_index;
  init.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  return modify(init, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS |
                          (device.is_iwarp() ? 0 : IBV_QP_PKEY_INDEX));
}

Error QueuePair::modify(ibv_qp_attr& attributes, int mask) {
  may_have_received_ = may_have_received_ || attributes.qp_state != IBV_QPS_INIT;
  const int number = ibv_modify_qp(pair_.get(), &attributes, mask);
  return number == 0 ? Error() : device_context_.device().error(number, "ibv_modify_qp");
}

ibv_ah_attr QueuePair::address_vector(const Route& route, const QueuePairHello& own,
                                      const QueuePairHello& peer) const {
  ibv_ah_attr vector{};
  vector.port_num = route.port;
  vector.dlid = route.is_roce() ? 0 : peer.lid;
  vector.sl = device_context_.settings().service_level;
  const bool same_subnet = std::equal(own.gid.begin(), own.gid.begin() + 8, peer.gid.begin());
  if (route.needs_global_header || !same_subnet) {
    vector.is_global = 1;
    std::ranges::copy(peer.gid, vector.grh.dgid.raw);
    vector.grh.sgid_index = route.gid_index;
    vector.grh.hop_limit = kHopLimit;
    vector.grh.traffic_class = device_context_.settings().traffic_class;
    // It picks the UDP source port, by which bonds and switches spread connections over endpoints.
    vector.grh.flow_label = own.flow_label;
  }
  return vector;
}

Error QueuePair::connect(const Route& route, const QueuePairHello& own,
                         const QueuePairHello& peer) {
  const Terms terms = Terms::between(own, peer);
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.ah_attr = address_vector(route, own, peer);
  attributes.path_mtu = terms.mtu;
  attributes.dest_qp_num = peer.queue_pair;
  attributes.rq_psn = peer.first_packet;
  attributes.max_dest_rd_atomic = terms.read_depth;
  attributes.min_rnr_timer = kRnrTimer640us;
  if (const Error error = modify(
          attributes, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)) {
    return {error.code(), "cannot reach the GID " + gid_text(peer.gid) + ": " + error.message()};
  }
  attributes.qp_state = IBV_QPS_RTS;
  attributes.sq_psn = own.first_packet;
  attributes.timeout = device_context_.settings().ack_timeout;
  attributes.retry_cnt = kRetries;
  // For ever: only another peer that overruns the SRQ can cause it, and that one is cut off.
  attributes.rnr_retry = 7;
  attributes.max_rd_atomic = terms.read_depth;
  return modify(attributes, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool QueuePair::stop() {
  const bool may_hold_buffers = may_have_received_ && device_context_.srq() != nullptr;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  return !modify(attributes, IBV_QP_STATE) && may_hold_buffers;
}

bool QueuePair::destroy() {
  device_context_.tallies().queue_pairs.subtract(pair_ ? 1 : 0);
  const auto lock = device_context_.device().lock_out_events();
  return rdma::destroy(pair_);
}

void QueuePair::release_completion_room() {
  if (completions_ != nullptr) {
    device_context_.completions().release(std::exchange(completions_, nullptr), completion_room_);
  }
}

}  // namespace msgr::rdma
