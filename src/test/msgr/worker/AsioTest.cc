// What <msg/Asio.h> adds to a LoopWorker. newer-boost.sh builds it again on a Boost that has
// cancellation slots.

#include "msg/Asio.h"

#include <gtest/gtest.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#if BOOST_VERSION >= 108000
#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/experimental/awaitable_operators.hpp>
#endif

#include "msg/rpc/Quorum.h"
#include "msg/rpc/Rpc.h"
#include "test/msgr/worker/LoopPeer.h"

namespace msgr::test {
namespace {

namespace asio = boost::asio;

#ifdef MSGR_TEST_NEWER_BOOST
static_assert(BOOST_VERSION >= 108000, "the tests of cancellation would be left out");
#endif

static_assert(!TokenAdapter<Completion>::kAdapts && !TokenAdapter<void (*)(Error)>::kAdapts &&
                  !TokenAdapter<std::nullptr_t>::kAdapts,
              "a plain callback stays one");

void rethrow(const std::exception_ptr& failure) {
  if (failure) {
    std::rethrow_exception(failure);
  }
}

void run_until(asio::io_context& io, const std::function<bool()>& condition) {
  while (!condition()) {
    ASSERT_GT(io.run_one_for(kPatience), 0U);
  }
}

/// A client on an io_context, with a key to the memory of a server that has threads of its own.
class AsioTransfers : public testing::Test {
 protected:
  void SetUp() override {
    fill_pattern(memory.bytes(), 1);
    server.on_message = [&](const ConnectionRef& from) {
      if (server.requests == 1) {
        from->expose(memory, Access::read_write,
                     [this](Result<Exposure> made) { exposed.set_value(std::move(made)); });
      }
    };
    server.serve();
    connection = client.start_and_dial(server);
    LoopPeer::ask_echo(connection);
    run_until(io, [&] { return client.echoes == 1; });
    exposure = *exposed.get_future().get();
    key = *RemoteKey::unpack(std::as_bytes(std::span(exposure.packed_key())));
  }

  asio::io_context io;
  std::promise<Result<Exposure>> exposed;
  Buffer memory = Buffer::allocate(1000);
  LoopPeer server{{}, "ms_async_op_threads=1"};
  LoopPeer client{{*make_asio_worker(io, {.single_thread = true})}};
  ConnectionRef connection;
  Exposure exposure;
  std::optional<RemoteKey> key;
};

TEST_F(AsioTransfers, ACoroutinePutsGetsShutsDownAndDestroysAndThenRunReturns) {
  const auto work = [&]() -> asio::awaitable<void> {
    const Buffer back = Buffer::allocate(900);
    (co_await async_put(connection, *key, 100, pattern(900, 3), asio::use_awaitable)).check();
    (co_await async_get(connection, *key, 100, back, asio::use_awaitable)).check();
    EXPECT_TRUE(BufferList(back) == pattern(900, 3));
    const Error beyond = co_await async_get(connection, *key, 101, back, asio::use_awaitable);
    EXPECT_TRUE(beyond);
    (co_await async_shutdown(*client.messenger, asio::use_awaitable)).check();
    EXPECT_TRUE(client->stopped());
    client.messenger.reset();
  };
  asio::co_spawn(io, work, rethrow);
  io.run();
  EXPECT_FALSE(client.messenger);
}

TEST_F(AsioTransfers, AHandlerIsOutsideMsgrsCallbacksAndMayDestroyTheMessengerOrThrow) {
  async_put(connection, *key, 0, pattern(10, 3), asio::bind_executor(io, [&](const Error&) {
              client.messenger.reset();
              throw std::range_error("from the handler");
            }));
  EXPECT_THROW(io.run(), std::range_error);
}

TEST_F(AsioTransfers, AHandlerRunsOnItsExecutorWhichHasWorkUntilThen) {
  asio::io_context other;
  bool ran = false;
  async_put(connection, *key, 0, pattern(10, 3),
            asio::bind_executor(other, [&](const Error& error) {
              EXPECT_FALSE(error);
              EXPECT_TRUE(other.get_executor().running_in_this_thread());
              ran = true;
            }));
  other.poll();
  EXPECT_FALSE(other.stopped());
  std::jthread loop([&] {
    other.run();
    client->shutdown();
  });
  io.run();
  EXPECT_TRUE(ran);
}

TEST_F(AsioTransfers, AFutureIsReadyAsSoonAsTheWorkerHasFinished) {
  std::future<Error> put = async_put(connection, *key, 0, pattern(10, 3), asio::use_future);
  bool later_put_ended = false;
  async_put(connection, *key, 10, pattern(10, 4), [&](const Error& /*error*/) {
    EXPECT_EQ(put.wait_for(Duration()), std::future_status::ready);
    later_put_ended = true;
  });
  run_until(io, [&] { return later_put_ended; });
  EXPECT_FALSE(put.get());
  EXPECT_FALSE(async_shutdown(*server.messenger, asio::use_future).get());
}

struct Write {
  static constexpr uint16_t kType = 0x100;
  uint64_t offset = 0;
  void encode(Encoder& out) const { out.put(offset); }
  void decode(Decoder& in) { in.get(offset); }
};

struct Written {
  uint64_t end = 0;
  void encode(Encoder& out) const { out.put(end); }
  void decode(Decoder& in) { in.get(end); }
};

/// Both ends on one io_context. A Write at offset 0 is held unanswered, and so is a stream.
class AsioCalls : public testing::Test {
 protected:
  void SetUp() override {
    rpc.on<Write>([this](Write write, Responder<Written> reply) {
      if (write.offset == 0) {
        held.push_back(std::move(reply));
      } else {
        reply(Written{write.offset + reply.request_data().size()});
      }
    });
    rpc.on_stream<Write>([this](Write /*write*/, Stream stream) { accepted = std::move(stream); });
    server->add_dispatcher_head(rpc);
    client->add_dispatcher_head(rpc);
    server.serve();
    channel = rpc.channel(client.start_and_dial(server));
  }

  void run(const std::function<asio::awaitable<void>()>& coroutine) {
    bool ended = false;
    asio::co_spawn(io, coroutine, [&](const std::exception_ptr& failure) {
      ended = true;
      rethrow(failure);
    });
    run_until(io, [&] { return ended; });
  }

  asio::io_context io;
  const std::shared_ptr<LoopWorker> worker = *make_asio_worker(io, {.single_thread = true});
  Rpc rpc;
  std::vector<Responder<Written>> held;
  std::optional<Stream> accepted;
  LoopPeer server{{worker}};
  LoopPeer client{{worker}};
  std::optional<Channel> channel;
};

TEST_F(AsioCalls, ACoroutineGetsRepliesAndFailuresAsValues) {
  run([&]() -> asio::awaitable<void> {
    const BufferList data = pattern(100, 1);
    auto written = co_await channel->call<Written>(Write{5}, data, {}, asio::use_awaitable);
    static_assert(std::is_same_v<decltype(written), Result<Reply<Written>>>);
    EXPECT_EQ(written->body.end, 105U);

    written = co_await channel->call<Written>(
        Write{0}, data, {.timeout = std::chrono::milliseconds(1)}, asio::use_awaitable);
    EXPECT_EQ(written.error().code(), Errc::timed_out);

    Quorum<Written> quorum(1);
    quorum.add(*channel, Write{0});
    quorum.add(*channel, Write{7});
    const QuorumResult<Written> result = co_await std::move(quorum).start(asio::use_awaitable);
    EXPECT_EQ(result.replies.at(1)->body.end, 7U);
  });
}

TEST_F(AsioCalls, ACoroutineWritesAndReadsAStream) {
  Stream stream = channel->open_stream(Write{});
  run_until(io, [&] { return accepted.has_value(); });
  run([&]() -> asio::awaitable<void> {
    // A write waits until the peer reads, which opens its window.
    std::future<Error> written = stream.write(pattern(1000, 1), asio::use_future);
    const Result<BufferList> chunk = co_await accepted->read(asio::use_awaitable);
    EXPECT_TRUE(*chunk == pattern(1000, 1));
    std::future<Result<BufferList>> end = accepted->read(asio::use_future);
    (co_await stream.close(asio::use_awaitable)).check();
    EXPECT_TRUE(end.get()->empty());
    EXPECT_FALSE(written.get());
  });
}

TEST(AsioWorker, AMessengerInASuspendedCoroutineEndsWithTheContext) {
  bool stopped = false;
  std::weak_ptr<LoopWorker> watched;
  {
    asio::io_context io;
    const auto daemon = [&]() -> asio::awaitable<void> {
      const std::shared_ptr<LoopWorker> worker = *make_asio_worker(io);
      watched = worker;
      const LoopPeer peer({worker});
      peer.serve();
      peer->loopback()->set_user_state(
          std::shared_ptr<void>(&stopped, [&](void*) { stopped = true; }));
      asio::steady_timer never(io, TimePoint::max());
      co_await never.async_wait(asio::use_awaitable);
    };
    asio::co_spawn(io, daemon, rethrow);
    io.poll();
    EXPECT_FALSE(stopped);
  }
  EXPECT_TRUE(stopped);
  EXPECT_TRUE(watched.expired());
}

/// Holds every call, on threads of its own.
struct SilentServer {
  SilentServer() {
    rpc.on<Write>([this](Write /*write*/, Responder<Written> reply) {
      held = std::move(reply);
      called = true;
    });
    peer->add_dispatcher_head(rpc);
    peer.serve();
  }
  asio::awaitable<void> call_from(const LoopPeer& client) {
    client->add_dispatcher_head(rpc);
    const Channel channel = rpc.channel(client.start_and_dial(peer));
    const auto reply = co_await channel.call<Written>(Write{}, {}, {.timeout = Duration::max()},
                                                      asio::use_awaitable);
    ADD_FAILURE() << "the call completed: " << reply.error().message();
  }
  void run_until_called(asio::io_context& io) const {
    ASSERT_TRUE(eventually([&] { return io.poll() == 0 && called; }));
  }

  Rpc rpc;
  Responder<Written> held;
  std::atomic<bool> called = false;
  LoopPeer peer{{}};
};

TEST(AsioTokens, AContextThatEndsBeforeTheMessengerTakesItsHandlersWithIt) {
  for (const bool on_the_context : {false, true}) {
    SilentServer server;
    auto io = std::make_unique<asio::io_context>();
    const LoopPeer client(on_the_context
                              ? std::vector<std::shared_ptr<Worker>>{*make_asio_worker(*io)}
                              : std::vector<std::shared_ptr<Worker>>{});
    const auto token = std::make_shared<int>();
    asio::co_spawn(*io, server.call_from(client), [token](const std::exception_ptr& /*never*/) {});
    server.run_until_called(*io);
    io.reset();
    ASSERT_EQ(token.use_count(), 1);
  }
}

TEST(AsioTokens, ACoroutineThatWaitsForItsOwnMessengerEndsWithTheContext) {
  SilentServer server;
  {
    asio::io_context io;
    const auto daemon = [&]() -> asio::awaitable<void> {
      const std::shared_ptr<LoopWorker> worker = *make_asio_worker(io);
      const LoopPeer client({worker});
      co_await server.call_from(client);
    };
    asio::co_spawn(io, daemon, rethrow);
    server.run_until_called(io);
  }
  EXPECT_TRUE(eventually([&] { return server.held.cancelled(); }));
}

TEST(AsioWorker, TheDestructorFinishesAfterStopThoughTheLoopsThreadLives) {
  asio::io_context io;
  LoopPeer peer({*make_asio_worker(io)});
  peer.on_message = [&](const ConnectionRef& /*from*/) { io.stop(); };
  peer.serve();
  LoopPeer::ask_echo(peer->loopback());
  std::promise<void> left_loop;
  std::promise<void> destroyed;
  const std::jthread thread([&] {
    io.run();
    left_loop.set_value();
    destroyed.get_future().get();
  });
  left_loop.get_future().get();
  peer.messenger.reset();
  destroyed.set_value();
  EXPECT_EQ(peer.log(), "");
}

#if BOOST_VERSION >= 108000

TEST_F(AsioTransfers, ADeferredTransferBeginsWhenItIsGivenAHandler) {
  const Buffer back = Buffer::allocate(1000);
  auto put = async_put(connection, *key, 0, pattern(1000, 2), asio::deferred);
  int ended = 0;
  async_get(connection, *key, 0, back, [&](const Error& /*error*/) { ++ended; });
  run_until(io, [&] { return ended == 1; });
  EXPECT_TRUE(BufferList(back) == pattern(1000, 1));
  std::move(put)([&](const Error& /*error*/) { ++ended; });
  run_until(io, [&] { return ended == 2; });
  EXPECT_TRUE(BufferList(memory) == pattern(1000, 2));
}

TEST_F(AsioTransfers, CancellingEndsTheWaitOnceAndTheTransferGoesOn) {
  asio::cancellation_signal signal;
  std::vector<Errc> ends;
  async_put(connection, *key, 0, pattern(1000, 2),
            asio::bind_cancellation_slot(
                signal.slot(), [&](const Error& error) { ends.push_back(error.code()); }));
  signal.emit(asio::cancellation_type::total | asio::cancellation_type::partial);
  EXPECT_TRUE(ends.empty());
  signal.emit(asio::cancellation_type::terminal);
  EXPECT_EQ(ends, std::vector{Errc::cancelled});

  LoopPeer::ask_echo(connection);
  run_until(io, [&] { return client.echoes == 2; });
  EXPECT_TRUE(BufferList(memory) == pattern(1000, 2));
  EXPECT_EQ(ends.size(), 1U);
}

TEST_F(AsioTransfers, CancellingAShutdownLeavesItGoing) {
  asio::cancellation_signal signal;
  Error end;
  async_shutdown(*client.messenger, asio::bind_cancellation_slot(
                                        signal.slot(), [&](const Error& error) { end = error; }));
  signal.emit(asio::cancellation_type::terminal);
  io.run();
  EXPECT_EQ(end.code(), Errc::cancelled);
  EXPECT_TRUE(client->stopped());
}

TEST_F(AsioCalls, ACallThatLosesARaceIsCancelledAtItsHandler) {
  using asio::experimental::awaitable_operators::operator||;
  const auto until_held = [&]() -> asio::awaitable<void> {
    while (held.empty()) {
      co_await asio::post(io, asio::use_awaitable);
    }
  };
  run([&]() -> asio::awaitable<void> {
    auto call =
        channel->call<Written>(Write{0}, {}, {.timeout = Duration::max()}, asio::use_awaitable);
    const auto first = co_await (std::move(call) || until_held());
    EXPECT_EQ(first.index(), 1U);
  });
  run_until(io, [&] { return held.at(0).cancelled(); });
}

TEST_F(AsioCalls, CancellingAbortsAStreamOnlyWhileAnOperationWaits) {
  Stream stream = channel->open_stream(Write{});
  run_until(io, [&] { return accepted.has_value(); });
  accepted->set_window(1 << 20);
  asio::cancellation_signal signal;
  std::vector<Errc> ends;
  const auto write = [&] {
    const size_t before = ends.size();
    stream.write(pattern(10, 1),
                 asio::bind_cancellation_slot(
                     signal.slot(), [&](const Error& error) { ends.push_back(error.code()); }));
    run_until(io, [&] { return ends.size() > before; });
  };
  write();
  signal.emit(asio::cancellation_type::terminal);
  write();
  stream.read(asio::bind_cancellation_slot(signal.slot(), [&](const Result<BufferList>& chunk) {
    ends.push_back(chunk.error().code());
  }));
  signal.emit(asio::cancellation_type::terminal);
  run_until(io, [&] { return ends.size() == 3; });
  EXPECT_EQ(ends, (std::vector{Errc::ok, Errc::ok, Errc::cancelled}));
}

#endif

}  // namespace
}  // namespace msgr::test
