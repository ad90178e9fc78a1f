// The stand-in's card profiles and its librdmacm show the faults that they claim to.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>

#include <array>
#include <future>
#include <utility>

#include "test/msgr/verbs/StandIn.h"

namespace msgr::standin {
namespace {

class StandInCard : public testing::Test {
 protected:
  static constexpr int kNoEvent = -1;
  static constexpr uint64_t kReceiveId = 1;

  struct End {
    rdma_event_channel* channel = nullptr;
    rdma_cm_id* id = nullptr;
    ibv_qp* qp = nullptr;
  };

  void open(std::string_view card) {
    set_devices({card_profile(card)});
    ibv_device** list = ibv_get_device_list(nullptr);
    context = ibv_open_device(list[0]);
    ibv_free_device_list(list);
    pd = ibv_alloc_pd(context);
    mr = ibv_reg_mr(pd, memory.data(), memory.size(), unsigned{IBV_ACCESS_LOCAL_WRITE});
    cq = ibv_create_cq(context, 32, nullptr, nullptr, 3);
  }

  void TearDown() override {
    set_behaviour({});
    for (rdma_cm_id* id : {listener, dialler.id, acceptor.id}) {
      if (id != nullptr) {
        rdma_destroy_id(id);
      }
    }
    for (rdma_event_channel* channel : {dialler.channel, acceptor.channel}) {
      if (channel != nullptr) {
        rdma_destroy_event_channel(channel);
      }
    }
    kill_device("standin0", Destroys::succeed);
    ibv_close_device(context);
    EXPECT_EQ(counters().live, LiveObjects{});
  }

  ibv_qp* make_qp(uint32_t inline_bytes) {
    ibv_qp_init_attr init{nullptr, cq, cq, nullptr, {4, 4, 3, 1, inline_bytes}, IBV_QPT_RC, 0};
    ibv_qp* qp = ibv_create_qp(pd, &init);
    granted_inline = init.cap.max_inline_data;
    return qp;
  }

  // A request's id becomes the end's.
  static int next_event(End& end) {
    rdma_cm_event* event = nullptr;
    if (rdma_get_cm_event(end.channel, &event) != 0) {
      return kNoEvent;
    }
    const int type = event->event;
    end.id = type == RDMA_CM_EVENT_CONNECT_REQUEST ? event->id : end.id;
    rdma_ack_cm_event(event);
    return type;
  }

  static void move(const End& end, std::initializer_list<ibv_qp_state> states) {
    for (const ibv_qp_state state : states) {
      ibv_qp_attr attr{};
      attr.qp_state = state;
      int mask = 0;
      rdma_init_qp_attr(end.id, &attr, &mask);
      ibv_modify_qp(end.qp, &attr, mask);
    }
  }

  static int offer(int (*call)(rdma_cm_id*, rdma_conn_param*), const End& end) {
    rdma_conn_param offered{nullptr, 0, 1, 1, 0, 7, 6, 0, end.qp->qp_num};
    return call(end.id, &offered);
  }

  // Goes as far as rdma_connect.
  void dial(std::string_view card, uint32_t inline_bytes = 0) {
    open(card);
    for (End* end : {&dialler, &acceptor}) {
      end->channel = rdma_create_event_channel();
      fcntl(end->channel->fd, F_SETFL, O_NONBLOCK);
      end->qp = make_qp(inline_bytes);
    }
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    rdma_create_id(acceptor.channel, &listener, nullptr, RDMA_PS_TCP);
    rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&address));
    rdma_listen(listener, 1);
    address.sin_port = rdma_get_src_port(listener);
    rdma_create_id(dialler.channel, &dialler.id, nullptr, RDMA_PS_TCP);
    rdma_resolve_addr(dialler.id, nullptr, reinterpret_cast<sockaddr*>(&address), 1);
    EXPECT_EQ(next_event(dialler), RDMA_CM_EVENT_ADDR_RESOLVED);
    rdma_resolve_route(dialler.id, 1);
    EXPECT_EQ(next_event(dialler), RDMA_CM_EVENT_ROUTE_RESOLVED);
    move(dialler, {IBV_QPS_INIT});
    EXPECT_EQ(offer(rdma_connect, dialler), 0);
  }

  void connect(std::string_view card, uint32_t inline_bytes = 0) {
    dial(card, inline_bytes);
    ASSERT_EQ(next_event(acceptor), RDMA_CM_EVENT_CONNECT_REQUEST);
    if (context->device->transport_type == IBV_TRANSPORT_IWARP) {
      offer(rdma_accept, acceptor);
      ASSERT_EQ(next_event(dialler), RDMA_CM_EVENT_ESTABLISHED);
    } else {
      move(acceptor, {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS});
      offer(rdma_accept, acceptor);
      ASSERT_EQ(next_event(dialler), RDMA_CM_EVENT_CONNECT_RESPONSE);
      move(dialler, {IBV_QPS_RTR, IBV_QPS_RTS});
      rdma_establish(dialler.id);
    }
    ASSERT_EQ(next_event(acceptor), RDMA_CM_EVENT_ESTABLISHED);
  }

  void receive(const End& end) {
    ibv_sge to{reinterpret_cast<uint64_t>(&memory[128]), 128, mr->lkey};
    ibv_recv_wr wr{kReceiveId, nullptr, &to, 1}, *bad = nullptr;
    ibv_post_recv(end.qp, &wr, &bad);
  }

  int send(const End& end, uint32_t bytes = 8, unsigned flags = 0) {
    ibv_sge from{reinterpret_cast<uint64_t>(memory.data()), bytes, mr->lkey};
    ibv_send_wr wr{}, *bad = nullptr;
    wr.opcode = IBV_WR_SEND;
    wr.send_flags = IBV_SEND_SIGNALED | flags;
    wr.sg_list = &from;
    wr.num_sge = 1;
    return ibv_post_send(end.qp, &wr, &bad);
  }

  // The completions that are ready, as "sent", "received" and "failed".
  std::string completed() {
    std::string words;
    for (ibv_wc wc{}; ibv_poll_cq(cq, 1, &wc) == 1;) {
      words += words.empty() ? "" : " ";
      words += wc.status != IBV_WC_SUCCESS ? "failed"
               : wc.wr_id == kReceiveId    ? "received"
                                           : "sent";
    }
    return words;
  }

  ibv_device_attr limits() {
    ibv_device_attr attr{};
    ibv_query_device(context, &attr);
    return attr;
  }

  static bool breached(Breach breach) {
    const auto violations = take_violations();
    return violations.size() == 1 && violations[0].breach == breach;
  }

  std::array<char, 256> memory{"payload"};
  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  ibv_mr* mr = nullptr;
  ibv_cq* cq = nullptr;
  uint32_t granted_inline = 0;
  rdma_cm_id* listener = nullptr;
  End dialler;
  End acceptor;
};

TEST_F(StandInCard, BnxtRefusesInlineWithoutErrnoAndClaimsWindowsThatItLacks) {
  open("bnxt_re");
  errno = EDOM;
  EXPECT_EQ(make_qp(97), nullptr);
  EXPECT_EQ(errno, EDOM);
  EXPECT_NE(limits().device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B, 0U);
  EXPECT_EQ(ibv_alloc_mw(pd, IBV_MW_TYPE_2), nullptr);
}

TEST_F(StandInCard, Mlx4HasWindowsThatItDoesNotCount) {
  open("mlx4");
  EXPECT_EQ(limits().max_mw, 0);
  EXPECT_NE(ibv_alloc_mw(pd, IBV_MW_TYPE_2), nullptr);
}

TEST_F(StandInCard, EfaHasNoReliableConnections) {
  open("efa");
  EXPECT_EQ(make_qp(0), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_THROW(card_profile("no such card"), std::invalid_argument);
}

TEST_F(StandInCard, HnsGrantsLessInlineAndCannotResizeACq) {
  connect("hns", 100);
  EXPECT_EQ(granted_inline, 32U);
  EXPECT_EQ(send(dialler, 33, IBV_SEND_INLINE), EINVAL);
  EXPECT_TRUE(breached(Breach::bad_argument));
  EXPECT_EQ(ibv_resize_cq(cq, 64), EOPNOTSUPP);
}

TEST_F(StandInCard, AnOlderHnsRefusesToPostWhatItGranted) {
  connect("hns_hip09", 100);
  receive(acceptor);
  EXPECT_EQ(granted_inline, 100U);
  EXPECT_EQ(send(dialler, 49, IBV_SEND_INLINE), EINVAL);
  EXPECT_EQ(send(dialler, 48, IBV_SEND_INLINE), 0);
}

TEST_F(StandInCard, IrdmaNeverGivesUpOnACutPath) {
  connect("irdma_roce");
  receive(acceptor);
  set_behaviour({.blocked = true});
  send(dialler);
  EXPECT_EQ(completed(), "");
  set_behaviour({});
  EXPECT_EQ(completed(), "received sent");
}

TEST_F(StandInCard, ASendWaitsForALateReceiverAsItsRetriesAllow) {
  connect("mlx5");
  receive(acceptor);
  set_behaviour({.receivers = Receivers::briefly_late});
  send(dialler);
  EXPECT_EQ(completed(), "");
  set_behaviour({});
  EXPECT_EQ(completed(), "received sent");
  receive(acceptor);
  set_behaviour({.receivers = Receivers::late});
  send(dialler);
  EXPECT_EQ(completed(), "failed");
  EXPECT_EQ(take_rnr_events(), 2U);
}

TEST_F(StandInCard, HoldsASlowCommandAndTellsWhoMadeIt) {
  open("mlx5");
  forget_slow_calls();
  hold_calls("ibv_reg_mr");
  std::thread registrar(
      [this] { ibv_reg_mr(pd, memory.data(), 1, unsigned{IBV_ACCESS_RELAXED_ORDERING}); });
  while (held_calls() == 0) {
    std::this_thread::yield();
  }
  EXPECT_EQ(regions().size(), 1U);
  EXPECT_EQ(slow_calls().at(0).thread, registrar.get_id());
  release_calls();
  EXPECT_EQ(regions().size(), 2U);
  registrar.join();
  EXPECT_EQ(slow_call_count("ibv_reg_mr"), 1U);
  EXPECT_EQ(regions().at(1).access, IBV_ACCESS_RELAXED_ORDERING);
  EXPECT_EQ(completion_queues().at(0).completion_vector, 3);
}

TEST_F(StandInCard, DestroyingAQpWaitsForAnotherThreadToAcknowledge) {
  connect("mlx5");
  fail_all_queue_pairs();
  ibv_async_event event{};
  ibv_get_async_event(context, &event);
  auto destroyed = std::async(std::launch::async, ibv_destroy_qp, event.element.qp);
  EXPECT_EQ(destroyed.wait_for(std::chrono::milliseconds(10)), std::future_status::timeout);
  ibv_ack_async_event(&event);
  EXPECT_EQ(destroyed.get(), 0);
}

TEST_F(StandInCard, OnRoceAnIdsEndIsReportedAndLeavesTheQpsAlone) {
  connect("mlx5");
  rdma_destroy_id(std::exchange(dialler.id, nullptr));
  EXPECT_EQ(next_event(acceptor), RDMA_CM_EVENT_DISCONNECTED);
  receive(dialler);
  send(acceptor);
  EXPECT_EQ(completed(), "received sent");
}

TEST_F(StandInCard, OnIwarpTheDiallerSendsFirst) {
  connect("erdma");
  receive(dialler);
  send(acceptor);
  EXPECT_TRUE(breached(Breach::wrong_state));
}

TEST_F(StandInCard, OnIwarpOnlyTheDriverConnectsAQp) {
  dial("erdma");
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_RTR;
  EXPECT_EQ(ibv_modify_qp(dialler.qp, &attr, IBV_QP_STATE), EINVAL);
  EXPECT_TRUE(breached(Breach::wrong_state));
}

TEST_F(StandInCard, OnIwarpASendWithNoReceiveCompletesAndEndsTheConnection) {
  connect("cxgb4");
  receive(dialler);
  send(dialler);
  EXPECT_EQ(completed(), "sent failed");
  EXPECT_EQ(take_rnr_events(), 1U);
  EXPECT_EQ(next_event(dialler), RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(next_event(acceptor), RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(StandInCard, OnIwarpACompletedSendMayArriveLaterOrNever) {
  connect("cxgb4");
  receive(acceptor);
  set_behaviour({.blocked = true});
  send(dialler);
  EXPECT_EQ(completed(), "sent");
  memory[0] = 'P';
  set_behaviour({});
  EXPECT_EQ(completed(), "received");
  EXPECT_STREQ(&memory[128], "payload");

  receive(acceptor);
  set_behaviour({.hold_delivery = true});
  send(dialler);
  rdma_destroy_id(std::exchange(dialler.id, nullptr));
  EXPECT_EQ(completed(), "sent failed");
}

TEST_F(StandInCard, IrdmaResetsTheRequestsOfAListenerThatHasGone) {
  dial("irdma_iwarp");
  ASSERT_EQ(next_event(acceptor), RDMA_CM_EVENT_CONNECT_REQUEST);
  rdma_destroy_id(std::exchange(listener, nullptr));
  EXPECT_EQ(offer(rdma_accept, acceptor), -1);
  EXPECT_EQ(next_event(dialler), RDMA_CM_EVENT_REJECTED);
}

TEST_F(StandInCard, OtherIwarpCardsKeepThem) {
  dial("erdma");
  ASSERT_EQ(next_event(acceptor), RDMA_CM_EVENT_CONNECT_REQUEST);
  rdma_destroy_id(std::exchange(listener, nullptr));
  EXPECT_EQ(offer(rdma_accept, acceptor), 0);
}

TEST_F(StandInCard, IrdmaWantsTheIdDestroyedBeforeItsQp) {
  connect("irdma_iwarp");
  ibv_destroy_qp(dialler.qp);
  EXPECT_TRUE(breached(Breach::live_children));
  rdma_destroy_id(std::exchange(acceptor.id, nullptr));
  ibv_destroy_qp(acceptor.qp);
}

TEST_F(StandInCard, HoldsARequestBack) {
  set_behaviour({.hold_connection_requests = true});
  dial("erdma");
  EXPECT_EQ(next_event(acceptor), kNoEvent);
  set_behaviour({});
  EXPECT_EQ(next_event(acceptor), RDMA_CM_EVENT_CONNECT_REQUEST);
}

TEST_F(StandInCard, OnIwarpAnIdMustOutliveItsUnansweredRequest) {
  set_behaviour({.hold_connection_requests = true});
  dial("erdma");
  rdma_destroy_id(std::exchange(dialler.id, nullptr));
  EXPECT_TRUE(breached(Breach::wrong_state));
}

TEST_F(StandInCard, RaisesEventsOnLiveIdsAndWantsThemAcknowledged) {
  connect("mlx5");
  EXPECT_EQ(raise_cm_event("standin0", RDMA_CM_EVENT_ADDR_CHANGE), 3);
  EXPECT_EQ(next_event(dialler), RDMA_CM_EVENT_ADDR_CHANGE);
  raise_cm_event("standin0", RDMA_CM_EVENT_DEVICE_REMOVAL);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(dialler.channel, &event), 0);
  EXPECT_STREQ(rdma_event_str(event->event), "RDMA_CM_EVENT_DEVICE_REMOVAL");
  EXPECT_EQ(rdma_disconnect(dialler.id), -1);
  rdma_destroy_id(dialler.id);
  EXPECT_TRUE(breached(Breach::unacknowledged_events));
  rdma_ack_cm_event(event);
}

}  // namespace
}  // namespace msgr::standin
