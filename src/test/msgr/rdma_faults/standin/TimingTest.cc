// Completions and events that come at the worst moment.
#include <atomic>

#include "test/msgr/rdma_faults/RdmaTest.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using RdmaTiming = RdmaTest;
using standin::LastWqe;

const std::string kOneWorker = "ms_async_op_threads=1";

void await_quiet_device() {
  await_still([] { return standin::counters().work_requests; });
}

void await_waiting_work(uint64_t requests, Where where = Where::current()) {
  await([&] { return standin::counters().waiting_work >= requests; }, where);
}

TEST_F(RdmaTiming, CreditsThatOutrunOurSendCompletionsNeverOverfillTheSendQueue) {
  Pair pair;
  echo_all_sizes(pair.client, pair.dialled);
  for (const size_t bytes : {size_t{10}, 7 * kKilobyte, 200 * kKilobyte}) {
    standin::set_behaviour({.hold_send_completions = true});
    for (uint64_t tid = 0; tid < 60; ++tid) {
      send(pair.dialled, numbered(tid, bytes, kFastEcho));
      await_flush(pair.dialled);
    }
    await_quiet_device();
    EXPECT_LT(pair.client.unread(), 60U) << "the send queue never filled";
    standin::set_behaviour({});
    pair.client.receive_range(0, 60, bytes);
  }
}

TEST_F(RdmaTiming, SendBuffersThatAreOutWhenAPeerDiesComeBack) {
  const std::string options =
      kOneWorker + " ms_async_rdma_send_buffers=8 ms_async_rdma_pull_bytes=1G";
  Node server(lossy_server(options));
  Node survivor(lossy_client(options));
  const ConnectionRef connection = dial(survivor, server);
  for (size_t died = 1; died <= 9; ++died) {
    std::optional<Node> doomed(lossy_client(options));
    dial(*doomed, server);
    const ConnectionRef accepted = server.await(Event::accept, 1 + died).connection;
    await_quiet_device();
    standin::set_behaviour({.hold_delivery = true});
    send(accepted, numbered(0, 4 * kMegabyte));
    await_waiting_work(1);
    doomed.reset();
    server.await(Event::reset, died);
    standin::set_behaviour({});
  }
  echo_all_sizes(survivor, connection, 4 * kMegabyte);
}

TEST_F(RdmaTiming, WithoutLibrdmacmAnAutomaticDialSaysWhyItUsesTcp) {
  standin::set_behaviour({.lacks_connection_manager = true});
  const std::string options = "ms_type=async+auto ms_async_rdma_cm=true";
  const Pair pair(lossy_server(options), lossy_client(options));
  EXPECT_EQ(pair.dialled->info().stack, "posix");
  EXPECT_NE(pair.dialled->info().stack_reason.find("librdmacm"), std::string::npos)
      << pair.dialled->info().stack_reason;
  await([&] {
    return pair.server->stats().stack.queue_pairs + pair.client->stats().stack.queue_pairs == 0;
  });
}

TEST_F(RdmaTiming, TheCqHoldsEveryFlushWhenAllQpsFailAsNewOnesConnect) {
  // Far more sends than the room that is left over in the SRQ's CQ.
  // However long the completions are held, the path must not be taken for dead.
  const std::string options = kOneWorker +
                              " ms_async_rdma_receive_buffers=1700 ms_async_rdma_send_queue_len=64"
                              " ms_async_rdma_ack_timeout=24";
  Node server(lossy_server(options));
  Node client(lossy_client(options));
  for (size_t round = 1; round <= 2; ++round) {
    const std::vector<ConnectionRef> connections = dial_many(client, server, 150);
    standin::set_behaviour({.hold_send_completions = true});
    for (uint64_t tid = 0; tid < 40; ++tid) {
      for (const ConnectionRef& connection : connections) {
        send(connection, numbered(tid, 8, kFastEcho));
      }
      await_flush(connections[0]);
    }
    await_quiet_device();
    while (client.unread() > 0) {
      client.receive();
    }

    // Nobody polls while the QPs fail.
    const Gate client_worker, server_worker;
    connections[0]->post(client_worker.barrier());
    server->connections().at(0)->post(server_worker.barrier());
    client_worker.await_arrival();
    server_worker.await_arrival();
    std::vector<ConnectionRef> newcomers(150);
    for (ConnectionRef& newcomer : newcomers) {
      newcomer = client.connect_to(server, {.anonymous = true});
    }
    standin::fail_all_queue_pairs();
    standin::set_behaviour({});
    client_worker.open();
    server_worker.open();

    client.await(Event::reset, round * connections.size());
    while (client.unread() > 0) {
      client.receive();
    }
    const Load load(client, newcomers, {100}, 1);
    load.advance(1);
    load.finish();
    mark_down(newcomers);
    await([&] { return server->connections().empty(); });
  }
}

TEST_F(RdmaTiming, ACompletionBetweenTheLastPollAndArmingIsNotLeftToATimer) {
  Pair pair(lossy_server(kOneWorker), lossy_client(kOneWorker));
  const auto server_thread = pair.server.await(Event::fast_accept).thread;
  // A stack that needed its one-second timer for each round would run out of patience.
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  int raced = 0;
  for (uint64_t tid = 0; raced < 300; tid += 2) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << raced;
    // Its answer returns every credit, so that both messages can be posted.
    pair.client.round_trip(pair.dialled);
    standin::set_behaviour({.hold_delivery = true});
    for (const uint64_t next : {tid, tid + 1}) {
      send(pair.dialled, numbered(next, 0, kFast));
      await_flush(pair.dialled);
    }
    // The first message wakes the server, and the second lands just before it arms again.
    const auto landed = std::make_shared<std::atomic<bool>>();
    standin::before_arming([=](ibv_cq*) {
      if (std::this_thread::get_id() == server_thread && standin::counters().waiting_work > 0 &&
          !landed->exchange(true)) {
        standin::set_behaviour({});
      }
    });
    // A server that was in the middle of arming misses the hook, and that round does not count.
    int polls = 0;
    await([&] {
      standin::deliver(!*landed && polls++ % 8 == 0 ? 1 : 0);
      return pair.server.unread() == 2;
    });
    standin::before_arming(nullptr);
    standin::set_behaviour({});
    pair.server.receive_range(tid, tid + 2);
    raced += *landed ? 1 : 0;
  }
}

// Closes connections that have data in flight both ways, while one that stays is checked.
void churn_with_data_in_flight(const standin::Behaviour& behaviour, int rounds) {
  const std::string options = kOneWorker + " ms_async_rdma_receive_buffers=64";
  standin::set_behaviour(behaviour);
  Pair pair(lossy_server(options), lossy_client(options));
  for (int round = 0; round < rounds; ++round) {
    const std::vector<ConnectionRef> connections = dial_many(pair.client, pair.server, 4);
    const Load load(pair.client, connections);
    load.advance(1 + round % 5);
    mark_down(connections);
    await([&] { return gauges::queue_pairs() <= 2 + (round + 1 < rounds ? 8 : 0); });
    pair.client.settle();
  }
  // Had a buffer been lost or returned twice, these could not all run at once unharmed.
  const Load load(pair.client, dial_many(pair.client, pair.server, 9));
  load.advance();
  load.finish();
  EXPECT_EQ(pair.dialled->stats().counters.faults, 0U);
}

TEST_F(RdmaTiming, TeardownEndsWhenTheLastWqeEventIsEarlyLateOrMissing) {
  for (const LastWqe last_wqe : {LastWqe::early, LastWqe::late, LastWqe::never}) {
    SCOPED_TRACE(static_cast<int>(last_wqe));
    churn_with_data_in_flight({.last_wqe = last_wqe}, 3);
  }
}

TEST_F(RdmaTiming, NoBufferIsLostOnADeviceThatPurgesCompletions) {
  churn_with_data_in_flight({.purge_on_destroy = true}, 40);
}

TEST_F(RdmaTiming, AReusedQpNumberSeesNoneOfTheOldCompletions) {
  churn_with_data_in_flight({.reuse_qp_numbers = true}, 40);
}

void expect_no_reused_buffer_after_cancelling(const std::string& how) {
  constexpr size_t kBytes = 256 * kKilobyte;
  // Without checksums, which would hide wrong bytes as a fault.
  const std::string options = kOneWorker + " ms_crc_data=false" + how;
  std::vector<std::byte> memory(kBytes);
  Node server(lossy_server(options));
  Node client(lossy_client(options));
  // Cancels after each step of the transfer in turn, until one run gets all the way.
  for (int steps = 0; server.unread() == 0; ++steps) {
    ASSERT_LT(steps, 50);
    const ConnectionRef connection = dial(client, server);
    await_quiet_device();
    fill_pattern(memory, 1);
    const Tally released;
    MessagePtr message = numbered(1);
    message->data = *client->register_memory(memory, [&, released] {
      fill_pattern(memory, 2);
      released();
    });
    standin::set_behaviour({.hold_delivery = true});
    send(connection, std::move(message));
    await_waiting_work(1);
    standin::deliver(steps);
    await_quiet_device();

    // The receiver is held up, so that its request is still posted when the buffer is reused.
    const Gate receiver;
    server.await(Event::accept, steps + 1).connection->post(receiver.barrier());
    receiver.await_arrival();
    connection->mark_down();
    released.await();
    standin::set_behaviour({});
    receiver.open();
    server.await(Event::reset, steps + 1);
  }
  server.receive_range(1, 2, kBytes);
}

TEST_F(RdmaTiming, AReadAfterItsTransferWasCancelledNeverSeesTheReusedBuffer) {
  expect_no_reused_buffer_after_cancelling(kByOffers);
  EXPECT_GE(standin::counters().read_bytes, 256 * kKilobyte);
}

TEST_F(RdmaTiming, BulkDataThatWasCancelledNeverComesFromTheReusedBuffer) {
  expect_no_reused_buffer_after_cancelling("");
}

}  // namespace
}  // namespace msgr::test
