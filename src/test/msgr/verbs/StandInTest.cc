// The stand-in is the judge of other tests, so these show that it catches what it claims to.
#include "test/msgr/verbs/StandIn.h"

#include <gtest/gtest.h>
#include <poll.h>

#include <array>

namespace msgr::standin {
namespace {

class VerbsStandIn : public testing::Test {
 protected:
  static constexpr int kDepth = 4;
  static constexpr int kRtrMask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                  IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;

  VerbsStandIn() {
    ibv_device** list = ibv_get_device_list(nullptr);
    context = ibv_open_device(list[0]);
    ibv_free_device_list(list);
    pd = ibv_alloc_pd(context);
    mr = ibv_reg_mr(pd, memory.data(), memory.size(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
    channel = ibv_create_comp_channel(context);
    cq = ibv_create_cq(context, kDepth + 1, nullptr, channel, 0);
    ibv_srq_init_attr shared{nullptr, {kDepth, 1, 0}};
    srq = ibv_create_srq(pd, &shared);
    near = make_qp();
    far = make_qp();
    connect(near, far);
    connect(far, near);
  }

  // A dead context may close with its objects alive.
  void TearDown() override {
    kill_device("standin0", Destroys::fail);
    EXPECT_EQ(ibv_destroy_cq(cq), EIO);
    ibv_close_device(context);
    EXPECT_EQ(counters().live, LiveObjects{});
    EXPECT_EQ(counters().pinned_bytes + counters().queue_bytes, 0U);
  }

  ibv_qp* make_qp(bool shares_receives = true) {
    ibv_qp_init_attr init{nullptr, cq, cq, srq, {kDepth, 0, 1, 0, 16}, IBV_QPT_RC, 0};
    if (!shares_receives) {
      init.srq = nullptr;
      init.cap.max_recv_wr = init.cap.max_recv_sge = 1;
    }
    ibv_qp* qp = ibv_create_qp(pd, &init);
    ibv_qp_attr attr = attributes(IBV_QPS_INIT, qp);
    ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
    return qp;
  }

  ibv_qp_attr attributes(ibv_qp_state state, const ibv_qp* peer) {
    ibv_qp_attr attr{};
    attr.qp_state = state;
    attr.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    attr.path_mtu = mtu;
    attr.dest_qp_num = peer->qp_num;
    attr.port_num = attr.max_rd_atomic = attr.max_dest_rd_atomic = 1;
    attr.ah_attr.port_num = attr.ah_attr.is_global = 1;
    attr.ah_attr.grh.sgid_index = attr.ah_attr.grh.hop_limit = 1;
    ibv_query_gid(context, 1, 1, &attr.ah_attr.grh.dgid);
    return attr;
  }

  void connect(ibv_qp* qp, const ibv_qp* peer) {
    ibv_qp_attr attr = attributes(IBV_QPS_RTR, peer);
    ibv_modify_qp(qp, &attr, kRtrMask);
    attr.qp_state = IBV_QPS_RTS;
    ibv_modify_qp(qp, &attr,
                  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
                      IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT);
  }

  ibv_sge slice(size_t offset, uint32_t bytes = 8) {
    return {reinterpret_cast<uint64_t>(memory.data()) + offset, bytes, mr->lkey};
  }

  int receive(size_t offset) {
    ibv_sge to = slice(offset);
    ibv_recv_wr wr{offset, nullptr, &to, 1}, *bad = nullptr;
    return ibv_post_srq_recv(srq, &wr, &bad);
  }

  static int post(ibv_qp* qp, ibv_wr_opcode opcode, ibv_sge from, unsigned flags,
                  ibv_send_wr wr = {}) {
    ibv_send_wr* bad = nullptr;
    wr.opcode = opcode;
    wr.send_flags = flags;
    wr.sg_list = &from;
    wr.num_sge = from.length > 0 ? 1 : 0;
    return ibv_post_send(qp, &wr, &bad);
  }

  int send(unsigned flags = IBV_SEND_SIGNALED) { return post(near, IBV_WR_SEND, slice(0), flags); }

  // Opens bytes 64 to 72 for `near` to read.
  uint32_t offer() {
    ibv_send_wr wr{};
    wr.bind_mw.mw = ibv_alloc_mw(pd, IBV_MW_TYPE_2);
    wr.bind_mw.rkey = ibv_inc_rkey(wr.bind_mw.mw->rkey);
    wr.bind_mw.bind_info = {mr, slice(64).addr, 8, IBV_ACCESS_REMOTE_READ};
    post(far, IBV_WR_BIND_MW, {}, 0, wr);
    return wr.bind_mw.rkey;
  }

  ibv_wc_status access(ibv_qp* qp, ibv_wr_opcode opcode, uint32_t key, size_t offset) {
    ibv_send_wr wr{};
    wr.wr.rdma = {slice(offset).addr, key};
    post(qp, opcode, slice(0), IBV_SEND_SIGNALED, wr);
    return drain().at(0).status;
  }

  std::vector<ibv_wc> drain() {
    std::vector<ibv_wc> all(16);
    all.resize(ibv_poll_cq(cq, 16, all.data()));
    return all;
  }

  static bool readable(int fd) {
    pollfd wanted{fd, POLLIN, 0};
    return poll(&wanted, 1, 0) == 1;
  }

  static bool caught(Breach breach) {
    const auto violations = take_violations();
    return violations.size() == 1 && violations[0].breach == breach;
  }

  std::array<char, 128> memory{"payload"};
  ibv_mtu mtu = IBV_MTU_1024;
  ibv_context* context;
  ibv_pd* pd;
  ibv_mr* mr;
  ibv_comp_channel* channel;
  ibv_cq* cq;
  ibv_srq* srq;
  ibv_qp* near;
  ibv_qp* far;
};

TEST_F(VerbsStandIn, HoldsDeliveryAndCompletionApart) {
  set_behaviour({.hold_delivery = true});
  receive(16);
  send();
  EXPECT_TRUE(drain().empty());
  set_behaviour({.hold_send_completions = true});
  EXPECT_EQ(drain().at(0).opcode, IBV_WC_RECV);
  EXPECT_STREQ(&memory[16], "payload");
  set_behaviour({});
  EXPECT_EQ(drain().at(0).opcode, IBV_WC_SEND);
}

TEST_F(VerbsStandIn, RaisesOneEventForACompletionAfterArmingAndWantsItAcknowledged) {
  receive(16);
  receive(24);
  send();
  ibv_req_notify_cq(cq, 0);
  EXPECT_FALSE(readable(channel->fd));
  send();
  ASSERT_TRUE(readable(channel->fd));
  void* user = nullptr;
  ibv_get_cq_event(channel, &cq, &user);
  EXPECT_FALSE(readable(channel->fd));
  ibv_destroy_cq(cq);
  EXPECT_TRUE(caught(Breach::unacknowledged_events));
}

TEST_F(VerbsStandIn, KeepsSendSlotsUntilALaterCompletionIsPolled) {
  for (int i = 1; i <= kDepth; ++i) {
    receive(8UL * i);
    EXPECT_EQ(send(i == kDepth ? IBV_SEND_SIGNALED : 0), 0);
  }
  EXPECT_EQ(send(), ENOMEM);
  EXPECT_TRUE(caught(Breach::queue_overrun));
  EXPECT_EQ(receive(64), ENOMEM);
  EXPECT_TRUE(caught(Breach::queue_overrun));
  drain();
  EXPECT_EQ(receive(64), 0);
  EXPECT_EQ(send(), 0);
}

TEST_F(VerbsStandIn, FlushesUnsignalledSendsAndCatchesTheCqOverrun) {
  set_behaviour({.hold_delivery = true});
  for (int i = 0; i < kDepth; ++i) {
    send(0);
    post(far, IBV_WR_SEND, slice(0), 0);
  }
  set_behaviour({.blocked = true});
  EXPECT_TRUE(caught(Breach::cq_overrun));
  const auto completions = drain();
  EXPECT_EQ(completions.at(0).status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(completions.at(1).status, IBV_WC_WR_FLUSH_ERR);
}

TEST_F(VerbsStandIn, CountsAReceiverThatIsNotReady) {
  send();
  EXPECT_EQ(drain().at(0).status, IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_EQ(take_rnr_events(), 1U);
}

TEST_F(VerbsStandIn, AQpWithItsOwnReceivesTakesALargeSendAndLeavesTheSrqAlone) {
  constexpr uint32_t kBytes = 1 << 20;
  std::string large = std::string(kBytes, 'x') + std::string(kBytes, '-');
  ibv_mr* region = ibv_reg_mr(pd, large.data(), large.size(), unsigned{IBV_ACCESS_LOCAL_WRITE});
  const ibv_sge from{reinterpret_cast<uint64_t>(large.data()), kBytes, region->lkey};
  ibv_qp* sender = make_qp(false);
  ibv_qp* receiver = make_qp(false);
  connect(sender, receiver);
  connect(receiver, sender);
  receive(16);
  ibv_sge to{from.addr + kBytes, kBytes, region->lkey};
  ibv_recv_wr wr{0, nullptr, &to, 1}, *bad = nullptr;
  ASSERT_EQ(ibv_post_recv(receiver, &wr, &bad), 0);
  post(sender, IBV_WR_SEND, from, 0);
  EXPECT_EQ(drain().at(0).byte_len, kBytes);
  EXPECT_EQ(large.find_first_not_of('x'), std::string::npos);

  post(sender, IBV_WR_SEND, slice(0), 0);
  EXPECT_EQ(drain().at(0).status, IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_EQ(take_rnr_events(), 1U);
  EXPECT_EQ(counters().srq_posted, 1U);
}

TEST_F(VerbsStandIn, FailsBothEndsOfASendThatIsLargerThanItsReceive) {
  receive(16);
  post(near, IBV_WR_SEND, slice(0, 9), 0);
  EXPECT_TRUE(caught(Breach::out_of_bounds));
  const auto completions = drain();
  EXPECT_EQ(completions.at(0).status, IBV_WC_LOC_LEN_ERR);
  EXPECT_EQ(completions.at(1).status, IBV_WC_REM_INV_REQ_ERR);
  for (const QpInfo& qp : queue_pairs()) {
    EXPECT_EQ(qp.attr.qp_state, IBV_QPS_ERR);
  }
}

TEST_F(VerbsStandIn, CatchesBuffersTouchedWhilePosted) {
  receive(16);
  memory[16] = 1;
  send();
  EXPECT_TRUE(caught(Breach::buffer_changed));
  memory[0] = 1;
  drain();
  EXPECT_TRUE(caught(Breach::buffer_changed));
  receive(16);
  ibv_dereg_mr(mr);
  EXPECT_TRUE(caught(Breach::deregistered_while_posted));
}

TEST_F(VerbsStandIn, CatchesBadLocalMemory) {
  post(near, IBV_WR_SEND, slice(121), 0);
  EXPECT_TRUE(caught(Breach::out_of_bounds));
  EXPECT_EQ(drain().at(0).status, IBV_WC_LOC_PROT_ERR);
  post(far, IBV_WR_SEND, {slice(0).addr, 8, 0}, 0);
  EXPECT_TRUE(caught(Breach::bad_key));
  post(far, IBV_WR_SEND, slice(0, 17), IBV_SEND_INLINE);
  EXPECT_TRUE(caught(Breach::bad_argument));
}

TEST_F(VerbsStandIn, AWindowServesItsRangeUntilInvalidated) {
  memory[64] = 'w';
  ibv_send_wr wr{};
  wr.invalidate_rkey = offer();
  EXPECT_EQ(access(near, IBV_WR_RDMA_READ, wr.invalidate_rkey, 64), IBV_WC_SUCCESS);
  EXPECT_EQ(memory[0], 'w');
  post(far, IBV_WR_LOCAL_INV, {}, 0, wr);
  EXPECT_EQ(access(near, IBV_WR_RDMA_READ, wr.invalidate_rkey, 64), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsStandIn, AWindowChecksBounds) {
  EXPECT_EQ(access(near, IBV_WR_RDMA_READ, offer(), 65), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(caught(Breach::out_of_bounds));
}

TEST_F(VerbsStandIn, AWindowChecksRights) {
  EXPECT_EQ(access(near, IBV_WR_RDMA_WRITE, offer(), 64), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(caught(Breach::access_denied));
}

TEST_F(VerbsStandIn, AWindowChecksTheQp) {
  EXPECT_EQ(access(far, IBV_WR_RDMA_READ, offer(), 64), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(caught(Breach::bad_key));
}

TEST_F(VerbsStandIn, CatchesWrongStatesMasksAndPaths) {
  near = make_qp();
  far = make_qp();
  send();
  EXPECT_TRUE(caught(Breach::wrong_state));
  ibv_qp_attr attr = attributes(IBV_QPS_RTR, far);
  ibv_modify_qp(near, &attr, kRtrMask & ~IBV_QP_MIN_RNR_TIMER);
  EXPECT_TRUE(caught(Breach::bad_attribute_mask));
  connect(near, far);
  mtu = IBV_MTU_4096;
  connect(far, near);
  send();
  EXPECT_TRUE(caught(Breach::path_mismatch));
}

TEST_F(VerbsStandIn, CatchesDestroysOutOfOrderOrTwice) {
  EXPECT_EQ(ibv_destroy_srq(srq), EBUSY);
  EXPECT_TRUE(caught(Breach::live_children));
  EXPECT_EQ(ibv_destroy_qp(near), 0);
  ibv_destroy_qp(near);
  EXPECT_TRUE(caught(Breach::bad_handle));
}

TEST_F(VerbsStandIn, WithholdsALateLastWqeEvent) {
  set_behaviour({.last_wqe = LastWqe::late});
  fail_work(Work::send, IBV_WC_GENERAL_ERR);
  send();
  EXPECT_EQ(drain().at(0).status, IBV_WC_GENERAL_ERR);
  EXPECT_FALSE(readable(context->async_fd));
  set_behaviour({});
  ASSERT_TRUE(readable(context->async_fd));
  ibv_async_event event;
  ibv_get_async_event(context, &event);
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
  ibv_destroy_qp(near);
  EXPECT_TRUE(caught(Breach::unacknowledged_events));
}

TEST_F(VerbsStandIn, FailsTheChosenCallAndWhatPassesTheMemoryLimit) {
  fail_call({.nth = 2});
  EXPECT_NE(ibv_alloc_pd(context), nullptr);
  EXPECT_EQ(ibv_alloc_pd(context), nullptr);
  EXPECT_EQ(failed_call(), "ibv_alloc_pd");
  EXPECT_NE(ibv_reg_mr(pd, memory.data(), 1, 0), nullptr);
  set_behaviour({.locked_memory_limit_bytes = counters().pinned_bytes + counters().queue_bytes});
  EXPECT_EQ(ibv_reg_mr(pd, memory.data(), 1, 0), nullptr);
  EXPECT_EQ(errno, ENOMEM);
}

}  // namespace
}  // namespace msgr::standin
