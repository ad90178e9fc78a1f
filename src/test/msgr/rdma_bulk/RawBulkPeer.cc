#include "test/msgr/rdma_bulk/RawBulkPeer.h"

#include <cstring>

#include "msg/async/rdma/device/Ports.h"

namespace msgr::test {
namespace {

using rdma::Header;

constexpr uint32_t kBufferBytes = 4_KiB;
constexpr uint8_t kReceives = 100;

void require(bool condition, const char* what) {
  if (!condition) {
    throw std::runtime_error(what);
  }
}

}  // namespace

RawBulkPeer::RawBulkPeer(const Listener& listener, uint8_t credits)
    : memory_(1_MiB), ungranted_(credits) {
  ibv_device** devices = ibv_get_device_list(nullptr);
  context_ = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  domain_ = ibv_alloc_pd(context_);
  region_ = ibv_reg_mr(domain_, memory_.data(), memory_.size(), unsigned{IBV_ACCESS_LOCAL_WRITE});
  completions_ = ibv_create_cq(context_, 1024, nullptr, nullptr, 0);
  stream_ = make_queue_pair();
  bulk_ = make_queue_pair();
  for (; used_bytes_ < size_t{kReceives} * kBufferBytes; used_bytes_ += kBufferBytes) {
    ibv_sge piece{reinterpret_cast<uintptr_t>(&memory_[used_bytes_]), kBufferBytes, region_->lkey};
    ibv_recv_wr request{.wr_id = used_bytes_, .next = nullptr, .sg_list = &piece, .num_sge = 1};
    ibv_recv_wr* refused = nullptr;
    require(ibv_post_recv(stream_, &request, &refused) == 0, "ibv_post_recv");
  }

  const Buffer hello = rdma::encode_record(hello_of(stream_));
  const auto answer = std::make_shared<std::string>();
  Probe& channel = tcp_.make_socket({.peer = listener.address()});
  channel.set_hooks({.connected = [hello](Probe& self) { self.send(hello); },
                     .received = [answer](Probe&, Bytes more) { *answer += as_text(more); }});
  channel.start();
  require(channel.await_received(hello.size()), "no hello came");
  run_on(channel.worker(), [&] { connect(stream_, *answer); });
  send(Header::Kind::open);
  await(Header::Kind::open);
}

RawBulkPeer::~RawBulkPeer() {
  ibv_destroy_qp(bulk_);
  ibv_destroy_qp(stream_);
  ibv_destroy_cq(completions_);
  ibv_dereg_mr(region_);
  ibv_dealloc_pd(domain_);
  ibv_close_device(context_);
}

ibv_qp* RawBulkPeer::make_queue_pair() {
  ibv_qp_init_attr wanted{};
  wanted.qp_type = IBV_QPT_RC;
  wanted.send_cq = wanted.recv_cq = completions_;
  wanted.cap = {kReceives, kReceives, 1, 1, 0};
  ibv_qp* pair = ibv_create_qp(domain_, &wanted);
  ibv_qp_attr init{};
  init.qp_state = IBV_QPS_INIT;
  init.port_num = 1;
  ibv_modify_qp(pair, &init, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX);
  return pair;
}

rdma::QueuePairHello RawBulkPeer::hello_of(const ibv_qp* pair) {
  return {.flags = rdma::QueuePairHello::bulk,
          .mtu = IBV_MTU_1024,
          .queue_pair = pair->qp_num,
          .buffer_bytes = kBufferBytes,
          .gid = rdma::to_gid(test_ip()),
          .partition = 0xffff};
}

void RawBulkPeer::connect(ibv_qp* pair, std::string_view peer_record) {
  const auto peer = std::get<rdma::QueuePairHello>(*rdma::decode_record(as_bytes(peer_record)));
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.path_mtu = IBV_MTU_1024;
  attributes.dest_qp_num = peer.queue_pair;
  attributes.rq_psn = peer.first_packet;
  attributes.ah_attr.port_num = attributes.ah_attr.is_global = 1;
  attributes.ah_attr.grh.sgid_index = attributes.ah_attr.grh.hop_limit = 1;
  std::ranges::copy(peer.gid, attributes.ah_attr.grh.dgid.raw);
  ibv_modify_qp(pair, &attributes,
                IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  attributes.qp_state = IBV_QPS_RTS;
  ibv_modify_qp(pair, &attributes,
                IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

void RawBulkPeer::post_send(ibv_qp* pair, Bytes head, Bytes body) {
  std::byte* start = &memory_.at(used_bytes_);
  const auto size = static_cast<uint32_t>(head.size() + body.size());
  used_bytes_ += size;
  std::ranges::copy(body, std::ranges::copy(head, start).out);
  ibv_sge piece{reinterpret_cast<uintptr_t>(start), size, region_->lkey};
  ibv_send_wr request{};
  request.sg_list = &piece;
  request.num_sge = 1;
  request.opcode = IBV_WR_SEND;
  ibv_send_wr* refused = nullptr;
  require(ibv_post_send(pair, &request, &refused) == 0, "ibv_post_send");
}

void RawBulkPeer::poll() {
  ibv_wc completion{};
  while (ibv_poll_cq(completions_, 1, &completion) == 1) {
    if (completion.status == IBV_WC_SUCCESS && completion.opcode == IBV_WC_RECV) {
      const Bytes message = Bytes(memory_).subspan(completion.wr_id, completion.byte_len);
      Header header;
      std::memcpy(static_cast<void*>(&header), message.data(), sizeof header);
      credits_ += header.granted;
      received_.emplace_back(header.kind, as_text(message.subspan(sizeof header)));
    }
  }
}

void RawBulkPeer::send(Header::Kind kind, Bytes body) {
  require(eventually([&] {
            poll();
            return credits_ > 1;
          }),
          "no credit came");
  --credits_;
  const Header header{.kind = kind, .granted = std::exchange(ungranted_, 0)};
  post_send(stream_, std::as_bytes(std::span(&header, 1)), body);
}

std::string RawBulkPeer::await(Header::Kind kind) {
  require(eventually([&] {
            poll();
            while (!received_.empty() && received_.front().first != kind) {
              received_.pop_front();
            }
            return !received_.empty();
          }),
          "no such message came");
  const std::string body = std::move(received_.front().second);
  received_.pop_front();
  return body;
}

Buffer RawBulkPeer::bulk_hello() const { return rdma::encode_record(hello_of(bulk_)); }

void RawBulkPeer::open_bulk() {
  send(Header::Kind::bulk_request, bulk_hello().bytes());
  connect(bulk_, await(Header::Kind::bulk_answer));
}

void RawBulkPeer::accept_bulk() {
  connect(bulk_, await(Header::Kind::bulk_request));
  send(Header::Kind::bulk_answer, bulk_hello().bytes());
}

void RawBulkPeer::send_bulk(size_t size) { post_send(bulk_, {}, pattern(size, 1).bytes()); }

}  // namespace msgr::test
