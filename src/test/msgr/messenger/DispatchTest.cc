// Who gets a message, on which thread and in what order.

#include <gtest/gtest.h>

#include <atomic>

#include "msg/TypedMessage.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

using namespace std::chrono_literals;

/// Writes its name in a shared trace, and claims one type.
struct Link final : Dispatcher {
  Link(char letter, uint16_t type, Recorder<char> shared)
      : name(letter), claimed(type), trace(std::move(shared)) {}
  bool ms_dispatch(MessagePtr& message) override {
    trace(name);
    return message->type == claimed;
  }
  void ms_handle_accept(const ConnectionRef& /*connection*/) override { trace(name); }

  char name;
  uint16_t claimed;
  Recorder<char> trace;
};

struct WriteV1 {
  static constexpr uint16_t kType = 0x100;
  std::string object;

  void encode(Encoder& out) const { out.put(object); }
  void decode(Decoder& in) { in.get(object); }
};

struct WriteV2 {
  static constexpr uint16_t kType = WriteV1::kType;
  static constexpr uint16_t kVersion = 2;
  std::string object;
  uint64_t offset = 0;

  void encode(Encoder& out) const { out.put(object, offset); }
  void decode(Decoder& in) {
    in.get(object);
    if (in.version() >= 2) {
      in.get(offset);
    }
  }
};

struct Store final : TypedDispatcher {
  void ms_handle_undecodable(MessagePtr /*message*/, const Error& error) override { errors(error); }
  Recorder<Error> errors;
};

MessagePtr with_priority(uint64_t tid, uint16_t priority) {
  MessagePtr message = numbered(tid, 10);
  message->priority = priority;
  return message;
}

void await_queued(const Node& node, uint64_t messages) {
  await([&] { return node->stats().dispatch_queue_messages >= messages; });
}

template <int Which>
struct Clashing {
  static constexpr uint16_t kType = 0x77;
  void encode(Encoder& /*out*/) const {}
  void decode(Decoder& /*in*/) {}
};

TEST(TypedDispatch, ASecondHandlerForANumberWinsWithAWarningUnlessTheFirstWasRemoved) {
  const Recorder<int> ran;
  TypedDispatcher handlers;
  handlers.on<Clashing<1>>([ran](Clashing<1>, MessagePtr) { ran(1); });
  handlers.on<Clashing<1>>(std::function<void(Clashing<1>, MessagePtr)>());
  handlers.on<Clashing<2>>([ran](Clashing<2>, MessagePtr) { ran(2); });
  handlers.on_fast<Clashing<3>>([ran](Clashing<3>, MessagePtr) { ran(3); });
  Node node({.start = Start::manually});
  node->add_dispatcher_head(handlers);
  must(node->start());
  send(node->loopback(), make_message(Clashing<1>{}));
  EXPECT_EQ(ran.first(), 3);
  EXPECT_TRUE(node.logged("type 0x77 has two handlers")) << node.log();
  EXPECT_TRUE(node.logged("Clashing<3> replaces")) << node.log();
  EXPECT_TRUE(node.logged("Clashing<2>\n")) << node.log();
  EXPECT_FALSE(node.logged("Clashing<1>"));
}

TEST(Dispatch, QueuedCallbacksShareOneThreadAndFastOnesRunOnTheWorker) {
  Pair pair;
  send(pair.dialled, numbered(1, 0, kQueued));
  const std::thread::id queued = pair.server.await(Event::message, 1).thread;
  send(pair.dialled, numbered(2, 0, kFast));
  const std::thread::id fast = pair.server.await(Event::message, 2).thread;
  const Recorder<std::thread::id> posted;
  EXPECT_TRUE(pair.accepted->post([posted] { posted(std::this_thread::get_id()); }));
  EXPECT_EQ(posted.first(), fast);
  pair.dialled->mark_down();

  EXPECT_NE(queued, fast);
  EXPECT_EQ(pair.server.await(Event::accept).thread, queued);
  EXPECT_EQ(pair.server.await(Event::reset).thread, queued);
  EXPECT_EQ(pair.server.await(Event::fast_accept).thread, fast);
}

TEST(Dispatch, TheChainStopsAtTheFirstClaimAndEventsReachAll) {
  const Recorder<char> trace;
  Link first('a', 1, trace);
  Link second('b', 2, trace);
  Link last('c', 3, trace);
  Node server({.policy = Policy::stateless_server(), .start = Start::manually});
  server->add_dispatcher_head(second);
  server->add_dispatcher_tail(last);
  server->add_dispatcher_head(first);
  must(server->bind(any_port()));
  must(server->start());
  Node client;
  const ConnectionRef connection = client.connect_to(server);
  for (const uint16_t type : {1, 2, 3, 4}) {
    send(connection, make_message(type));
  }
  client.round_trip(connection);
  const std::vector<char> calls = trace.all();
  EXPECT_EQ(std::string(calls.begin(), calls.end()),
            "abc"  // The accept.
            "a"
            "ab"
            "abc"
            "abc"  // Unclaimed, which does no harm.
            "ab");
}

TEST(Dispatch, ABlockedHandlerHoldsUpOnlyTheQueue) {
  Pair pair;
  const Gate gate;
  pair.server.block_dispatch(gate);
  const TimePoint before = std::chrono::steady_clock::now();
  send(pair.dialled, numbered(1));
  send(pair.dialled, numbered(2, 0, kFast));
  const MessagePtr fast = pair.server.receive();
  EXPECT_EQ(fast->tid, 2U);
  EXPECT_LE(fast->received_at(), fast->dispatched_at());

  const TimePoint opened = std::chrono::steady_clock::now();
  gate.open();
  const MessagePtr queued = pair.server.receive();
  EXPECT_GE(queued->received_at(), before);
  EXPECT_LE(queued->received_at(), opened);
  EXPECT_GE(queued->dispatched_at(), opened);
}

TEST(Dispatch, AHigherPriorityIsSentFirst) {
  Node server(osd());
  Node client({.cable = true});
  client.cable().stall(Cable::Sockets::all);
  const ConnectionRef connection = client.connect_to(server);
  for (const auto& [tid, priority] :
       {std::pair(3, kPriorityLow), std::pair(1, kPriorityDefault), std::pair(0, kPriorityHigh),
        std::pair(2, kPriorityDefault)}) {
    MessagePtr message = with_priority(tid, priority);
    message->type = kFast;
    send(connection, std::move(message));
  }
  client.cable().stall(Cable::Sockets::none);
  server.receive_range(0, 4, 10);
}

TEST(Dispatch, AHigherPriorityIsDispatchedFirstAndAResetOvertakesNothing) {
  Pair pair;
  const Gate gate;
  pair.server.block_dispatch(gate);
  uint64_t queued = pair.server->stats().dispatch_queue_messages;
  for (const auto& [tid, priority] :
       {std::pair(2, kPriorityLow), std::pair(3, kPriorityLow), std::pair(1, kPriorityHigh),
        std::pair(0, kPriorityHighest)}) {
    send(pair.dialled, with_priority(tid, priority));
    await_queued(pair.server, ++queued);
  }
  pair.dialled->mark_down();
  await_state(pair.accepted, ConnectionState::closed);
  gate.open();
  pair.server.await(Event::reset);
  EXPECT_EQ(pair.server.history().back(), Event::reset);
  ASSERT_EQ(pair.server.unread(), 4U);
  pair.server.receive_range(0, 4, 10);
}

TEST(Dispatch, ABusyConnectionDoesNotStarveAQuietOne) {
  Pair pair;
  const ConnectionRef quiet =
      pair.client.round_trip(pair.client.connect_to(pair.server, {.anonymous = true}));
  const Gate gate;
  pair.server.block_dispatch(gate);
  const uint64_t queued = pair.server->stats().dispatch_queue_messages;
  send_range(pair.dialled, 0, 500, 1000);
  await_queued(pair.server, queued + 500);
  send(quiet, numbered(1000));
  await_queued(pair.server, queued + 501);
  gate.open();
  size_t ahead = 0;
  while (pair.server.receive()->tid != 1000) {
    ++ahead;
  }
  EXPECT_LT(ahead, 100U);
}

TEST(Dispatch, PausingFromAHandlerHoldsBackTheVeryNextMessage) {
  for (const uint16_t type : {kQueued, kFast}) {
    Pair pair;
    pair.server.set_hooks({.message = [](MessagePtr& message) {
      if (message->tid == 0) {
        message->connection()->pause_delivery();
      }
    }});
    send_range(pair.dialled, 0, 200, 50, type);
    pair.server.receive_range(0, 1, 50);
    await([&] { return pair.accepted->stats().waiting_for == "paused"; });
    pair.client.round_trip(pair.client.connect_to(pair.server, {.anonymous = true}));
    pair.server.settle();
    EXPECT_EQ(pair.server.unread(), 0U);
    pair.accepted->resume_delivery();
    pair.server.receive_range(1, 200, 50);
    EXPECT_EQ(pair.accepted->stats().waiting_for, "");
  }
}

TEST(Dispatch, PausingAndResumingFromAnotherThreadLosesNothing) {
  Pair pair;
  for (const uint16_t type : {kQueued, kFast}) {
    for (uint64_t first = 0; first < 300; first += 10) {
      send_range(pair.dialled, first, first + 10, 5000, type);
      pair.accepted->pause_delivery();
      std::this_thread::yield();
      pair.accepted->resume_delivery();
    }
    pair.server.receive_range(0, 300, 5000);
  }
}

TEST(Post, TasksRunInOrderWithSendsAndTimersWhenDue) {
  Pair pair;
  for (uint64_t tid = 0; tid < 100; tid += 2) {
    send(pair.dialled, numbered(tid));
    EXPECT_TRUE(pair.dialled->post([&, tid] { send(pair.dialled, numbered(tid + 1)); }));
    pair.server.receive_range(tid, tid + 2);
  }
  const Recorder<TimePoint> times;
  const TimePoint start = std::chrono::steady_clock::now();
  const auto note_time = [times] { times(std::chrono::steady_clock::now()); };
  EXPECT_TRUE(pair.dialled->post_after(1h, note_time));
  EXPECT_TRUE(pair.dialled->post_after(20ms, note_time));
  EXPECT_GE(times.first() - start, 20ms);
}

TEST(Post, ClosingDropsTasksThatAreNotDueAndRefusesNewOnes) {
  Pair pair;
  const auto token = std::make_shared<int>();
  const auto never = [](std::shared_ptr<int> held) -> Task {
    return [held = std::move(held)] { ADD_FAILURE() << "the task ran"; };
  };
  EXPECT_TRUE(pair.dialled->post_after(Duration::max(), never(token)));
  pair.client.round_trip(pair.dialled);
  pair.dialled->mark_down();
  EXPECT_FALSE(pair.dialled->post(never(token)));
  EXPECT_FALSE(pair.dialled->post_after(0s, never(token)));
  await([&] { return token.use_count() == 1; });
}

TEST(Post, ATaskThatPostsItselfForEverStarvesNeitherTrafficNorTimers) {
  struct Again {
    void operator()() const {
      ++*runs;
      connection->post(*this);
    }
    ConnectionRef connection;
    std::atomic<uint64_t>* runs;
  };
  std::atomic<uint64_t> runs = 0;
  Pair pair;
  Again{pair.accepted, &runs}();
  const Tally timer;
  EXPECT_TRUE(pair.accepted->post_after(1ms, timer));
  send_range(pair.dialled, 0, 20, 100'000, kFastEcho);
  pair.client.receive_range(0, 20, 100'000);
  timer.await();
  const uint64_t so_far = runs;
  await([&] { return runs > so_far + 100; });
}

TEST(TypedMessages, ReachTheirHandlerAndABadBodyFailsAlone) {
  for (const bool fast : {false, true}) {
    Store store;
    const Recorder<std::string> writes;
    const auto handler = [writes](const WriteV2& body, MessagePtr message) {
      writes(body.object + "@" + std::to_string(body.offset) + message->data.to_string());
    };
    fast ? store.on_fast<WriteV2>(handler) : store.on<WriteV2>(handler);
    Node server({.policy = Policy::stateless_server(), .start = Start::manually});
    server->add_dispatcher_head(store);
    must(server->bind(any_port()));
    must(server->start());
    Node client;
    const ConnectionRef connection = client.connect_to(server);

    MessagePtr truncated = make_message(WriteV2{"cut", 1});
    truncated->front = truncated->front.slice(0, 9);
    MessagePtr too_new = make_message(WriteV2{"new", 1});
    too_new->version = too_new->compat_version = 3;
    send(connection, make_message(WriteV2{"a", 7}, Buffer::copy_of("=data")));
    send(connection, std::move(truncated));
    send(connection, std::move(too_new));
    send(connection, make_message(WriteV1{"old"}));
    client.round_trip(connection);
    EXPECT_EQ(writes.all(), (std::vector<std::string>{"a@7=data", "old@0"}));
    ASSERT_EQ(store.errors.all().size(), 2U);
    EXPECT_EQ(store.errors.first().code(), Errc::malformed);
  }
}

TEST(TypedMessages, AnOlderDecoderIgnoresNewFieldsButNotAnotherType) {
  const MessagePtr message = make_message(WriteV2{"a", 7});
  EXPECT_EQ(decode_message<WriteV1>(*message)->object, "a");
  ++message->type;
  EXPECT_FALSE(decode_message<WriteV1>(*message));
}

}  // namespace
}  // namespace msgr::test
