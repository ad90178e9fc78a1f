#include "msg/async/rdma/queues/QueuePair.h"

#include <algorithm>
#include <array>
#include <cerrno>

namespace msgr::rdma {
namespace {

constexpr uint8_t kHopLimit = 64;

/// No verb tells how much a device can send inline. These are the limits of known ones.
constexpr std::array kInlineSizes = {kMaxInlineBytes, 208U, 96U, 80U, 48U, 0U};

/// A refusal may come with any errno, or with none (bnxt_re), so only these are taken at their
/// word.
bool may_mean_too_much_inline(int number) {
  return number != ENOMEM && number != EAGAIN && number != EIO && number != ENODEV;
}

/// hns keeps inline bytes in the room for gather entries, beyond the first two. Older versions of
/// its driver grant them without making that room, and refuse them only when they are posted.
unsigned gather_entries_for_inline(const ibv_device_attr& limits, unsigned bytes) {
  constexpr uint32_t kHnsVendor = 0x19e5;
  const unsigned entries = (bytes + sizeof(ibv_sge) - 1) / sizeof(ibv_sge) + 2;
  const bool needs_room = limits.vendor_id == kHnsVendor && bytes > 0;
  return needs_room ? std::min<unsigned>(entries, limits.max_sge) : 0;
}

}  // namespace

ibv_qp_cap QueuePair::wanted_capacity() const {
  const auto most = static_cast<uint32_t>(context_.device().limits().max_qp_wr);
  if (use_ != Use::stream) {
    // erdma refuses a queue of no entries.
    const uint32_t depth = std::min(kBulkDepth, most);
    return {.max_send_wr = use_ == Use::bulk_send ? depth : 1,
            .max_recv_wr = use_ == Use::bulk_receive ? depth : 1,
            .max_send_sge = 1,
            .max_recv_sge = 1,
            .max_inline_data = 0};
  }
  const uint32_t receive_depth = uses_srq() ? 0 : kMaxWindow;
  return {.max_send_wr = std::min<uint32_t>(context_.settings().send_queue_depth, most),
          .max_recv_wr = receive_depth,
          .max_send_sge = can_gather() ? kMaxGatherPieces : 1,
          .max_recv_sge = std::min(receive_depth, 1U),
          .max_inline_data = kMaxInlineBytes};
}

Error QueuePair::create(Use use) {
  Device& device = context_.device();
  use_ = use;
  ibv_qp_init_attr wanted{};
  wanted.cap = wanted_capacity();
  const size_t room = size_t{wanted.cap.max_send_wr} + wanted.cap.max_recv_wr;
  const Result<ibv_cq*> completions = context_.completions().reserve(room);
  if (!completions) {
    return completions.error();
  }
  completions_ = *completions;
  completion_room_ = room;
  serial_ = device.next_serial();

  wanted.qp_context = reinterpret_cast<void*>(serial_);
  wanted.qp_type = IBV_QPT_RC;
  wanted.send_cq = completions_;
  wanted.recv_cq = uses_srq() ? context_.srq_completions() : completions_;
  wanted.srq = uses_srq() ? context_.srq() : nullptr;
  if (Error error = create_with_most_inline(wanted)) {
    return error;
  }
  number_ = pair_->qp_num;
  context_.tallies().queue_pairs.add(use_ == Use::stream ? 1 : 0);

  ibv_qp_attr init{};
  init.qp_state = IBV_QPS_INIT;
  init.port_num = route_.port;
  init.pkey_index = route_.partition_index;
  init.qp_access_flags = remote_access();
  return modify(init, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS |
                          (device.is_iwarp() ? 0 : IBV_QP_PKEY_INDEX));
}

Error QueuePair::create_with_most_inline(const ibv_qp_init_attr& wanted) {
  Device& device = context_.device();
  int number = 0;
  for (const unsigned bytes : kInlineSizes) {
    if (bytes > wanted.cap.max_inline_data) {
      continue;
    }
    ibv_qp_init_attr granted = wanted;
    granted.cap.max_inline_data = bytes;
    granted.cap.max_send_sge =
        std::max(wanted.cap.max_send_sge, gather_entries_for_inline(device.limits(), bytes));
    errno = 0;
    pair_.reset(ibv_create_qp(device.domain(), &granted));
    number = errno;
    if (pair_) {
      // hns may grant less than was asked for, and mlx5 more than a RequestChain has room for.
      inline_bytes_ = std::min(bytes, granted.cap.max_inline_data);
      depth_ = std::min(wanted.cap.max_send_wr, granted.cap.max_send_wr);
      receive_depth_ = std::min(wanted.cap.max_recv_wr, granted.cap.max_recv_wr);
      return {};
    }
    if (!may_mean_too_much_inline(number)) {
      break;
    }
  }
  return device.error(number, "ibv_create_qp");
}

QueuePairHello QueuePair::make_hello() const {
  const Device& device = context_.device();
  const uint64_t random = context_.worker().random();
  const bool use_cm = context_.settings().use_cm || device.is_iwarp();
  return {.flags = static_cast<uint16_t>((use_cm ? QueuePairHello::use_cm : 0) |
                                         (device.can_pull() ? QueuePairHello::can_pull : 0)),
          .fabric = route_.fabric,
          .mtu = static_cast<uint8_t>(route_.mtu),
          .queue_pair = number_,
          .first_packet = static_cast<uint32_t>(random & 0xffffffU),
          .flow_label = static_cast<uint32_t>((random >> 32U) % 0xfffffU + 1),
          .buffer_bytes = static_cast<uint32_t>(context_.settings().buffer_bytes),
          .gid = route_.gid,
          .lid = route_.lid,
          .partition = route_.partition,
          .read_depth = device.read_depth()};
}

Error QueuePair::modify(ibv_qp_attr& attributes, int mask) {
  if (attributes.qp_state != IBV_QPS_INIT) {
    note_connected();
  }
  const int number = ibv_modify_qp(pair_.get(), &attributes, mask);
  return number == 0 ? Error() : context_.device().error(number, "ibv_modify_qp");
}

ibv_ah_attr QueuePair::address_vector(const QueuePairHello& own, const QueuePairHello& peer) const {
  ibv_ah_attr vector{};
  vector.port_num = route_.port;
  vector.dlid = is_roce(route_.fabric) ? 0 : peer.lid;
  vector.sl = context_.settings().service_level;
  const bool same_subnet = std::equal(own.gid.begin(), own.gid.begin() + 8, peer.gid.begin());
  if (route_.needs_global_header || !same_subnet) {
    vector.is_global = 1;
    std::ranges::copy(peer.gid, vector.grh.dgid.raw);
    vector.grh.sgid_index = route_.gid_index;
    vector.grh.hop_limit = kHopLimit;
    vector.grh.traffic_class = context_.settings().traffic_class;
    // It picks the UDP source port, by which bonds and switches spread connections over links.
    vector.grh.flow_label = own.flow_label;
  }
  return vector;
}

Error QueuePair::connect(const Terms& terms, const QueuePairHello& own,
                         const QueuePairHello& peer) {
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.ah_attr = address_vector(own, peer);
  attributes.path_mtu = terms.mtu;
  attributes.dest_qp_num = peer.queue_pair;
  attributes.rq_psn = peer.first_packet;
  attributes.max_dest_rd_atomic = terms.read_depth;
  attributes.min_rnr_timer = kRnrTimer;
  if (const Error error = modify(
          attributes, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)) {
    return {error.code(), "cannot reach the GID " + gid_text(peer.gid) + ": " + error.message()};
  }
  attributes.qp_state = IBV_QPS_RTS;
  attributes.sq_psn = own.first_packet;
  attributes.timeout = context_.settings().ack_timeout;
  attributes.retry_cnt = kRetries;
  attributes.rnr_retry = kRnrRetries;
  attributes.max_rd_atomic = terms.read_depth;
  return modify(attributes, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

bool QueuePair::stop() {
  stopped_ = true;
  const bool may_hold_buffers = receiving_ == Receiving::possible && uses_srq();
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_ERR;
  return !modify(attributes, IBV_QP_STATE) && may_hold_buffers;
}

bool QueuePair::destroy() {
  context_.tallies().queue_pairs.subtract(pair_ && use_ == Use::stream ? 1 : 0);
  // It waits for any event of its own that another thread has read, which is acknowledged at once.
  return rdma::destroy(pair_);
}

void QueuePair::release_completion_room() {
  if (completions_ != nullptr) {
    context_.completions().release(std::exchange(completions_, nullptr), completion_room_);
  }
}

}  // namespace msgr::rdma
