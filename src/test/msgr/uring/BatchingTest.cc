// When the ring is used, and what happens when its queues and buffers run out.

#include "msg/async/uring/Crowd.h"
#include "msg/os/SocketHandle.h"
#include "test/msgr/uring/UringRig.h"

namespace msgr::test {
namespace {

constexpr uring::Tuning kMultishot{
    .buffers = 16, .always_batch = true, .reads_before_multishot = 0};

/// Returns once the loop turn that is running, and its submission, are over.
void await_next_turn(Worker& worker) {
  run_on(worker, [] {});
}

TEST(UringCrowd, ComesWithFullTurnsAndGoesWithThinOnes) {
  uring::Crowd crowd;
  const std::array<char, 40> sockets{};
  const auto turns = [&](int count, size_t sockets_each, int reads_each = 1) {
    for (int turn = 0; turn < count; ++turn) {
      for (size_t read = 0; read < sockets_each * reads_each; ++read) {
        crowd.note_input(&sockets.at(read / reads_each));
      }
      crowd.end_turn();
    }
    return crowd.is_present();
  };
  EXPECT_FALSE(turns(1000, 2));
  EXPECT_FALSE(turns(1000, 1, 50)) << "one socket is no crowd, however busy";
  EXPECT_TRUE(turns(4, 40));
  EXPECT_TRUE(turns(1000, 0)) << "a spinning worker has many empty turns";
  EXPECT_TRUE(turns(10, 1));
  EXPECT_FALSE(turns(100, 1));
}

TEST(UringBatching, ACrowdGoesThroughTheRingAndALoneSocketLeavesItAgain) {
  Host server(uring_host());
  Host client(posix_host());
  const std::vector<Link> links = link_up_many(client, server.serve(), 40);
  const auto multishot_bytes = [&] { return uring_metric(server.stack(), "multishot_bytes"); };
  const auto talk_alone = [&link = links.front()](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      ASSERT_TRUE(transfer(link.dialled, link.accepted, pattern(100, round)));
    }
  };
  talk_alone(10);
  EXPECT_EQ(multishot_bytes(), 0U);

  for (int round = 0; round < 12; ++round) {
    ASSERT_TRUE(send_all_at_once(links, pattern(100, round)));
  }
  const uint64_t before = multishot_bytes();
  ASSERT_TRUE(send_all_at_once(links, pattern(100, 1)));
  EXPECT_EQ(multishot_bytes() - before, 100 * links.size());

  talk_alone(90);
  const uint64_t after = multishot_bytes();
  talk_alone(5);
  EXPECT_EQ(multishot_bytes(), after);
}

TEST(UringBatching, TheSendsOfOneTurnShareOneSubmission) {
  Host server(posix_host());
  Host client(uring_host(kBatching));
  const std::vector<Link> links = link_up_many(client, server.serve(), 20);
  await_next_turn(client.worker());
  const uint64_t submissions = uring_metric(client.stack(), "submissions");
  const uint64_t operations = uring_metric(client.stack(), "operations");
  run_on(client.worker(), [&] {
    for (const Link& link : links) {
      link.dialled.send(pattern(100, 1));
      link.dialled.send(pattern(100, 2));
    }
  });
  for (const Link& link : links) {
    ASSERT_TRUE(link.accepted.await_received(200));
  }
  await_next_turn(client.worker());
  EXPECT_EQ(uring_metric(client.stack(), "submissions") - submissions, 1U);
  EXPECT_EQ(uring_metric(client.stack(), "operations") - operations, links.size());
}

TEST(UringBatching, WhatWasSentInTheTurnOfACloseArrives) {
  Host server(posix_host());
  Host client(uring_host(kBatching));
  const Link link = link_up(client, server.serve());
  run_on(client.worker(), [&] {
    link.dialled.send(pattern(100, 1));
    link.dialled.destroy();
  });
  ASSERT_TRUE(link.accepted.await_closed());
  EXPECT_EQ(link.accepted.received_bytes(), 100U);
}

// The kernel reports a reset only once, to whichever operation meets it first.
TEST(UringBatching, AResetIsNoOrderlyEndThoughASendAndAReceiveAreBothUnderWay) {
  for (const uring::Tuning& tuning : {kBatching, kMultishot}) {
    Host server(uring_host(tuning));
    Listener& listener = server.serve();
    const SocketHandle peer(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    ASSERT_EQ(connect(peer.get(), listener.address().native(), listener.address().native_length()),
              0);
    Probe& accepted = listener.next();
    ASSERT_TRUE(accepted.await_connected());
    await_next_turn(server.worker());
    // A deferred task runs after the turn's completions, and this one before its submission.
    std::unique_ptr<Deferred> send_and_reset;
    run_on(server.worker(), [&] {
      send_and_reset = server.worker().make_deferred([&] {
        accepted.send(pattern(100, 1));
        peer.disconnect();
      });
      send_and_reset->schedule();
    });
    EXPECT_TRUE(accepted.await_closed());
    run_on(server.worker(), [&] { send_and_reset.reset(); });
    EXPECT_EQ(accepted.reason().code(), Errc::connection_lost) << tuning.reads_before_multishot;
  }
}

TEST(UringBatching, APeerWithATightThrottleIsNotReadAhead) {
  Host server(uring_host(kMultishot));
  Host client(posix_host());
  const Link link = link_up(client, server.serve());
  link.accepted.with_socket(
      [](ConnectedSocket& socket) { socket.on_session_ready({.receive_limit_bytes = 1000}); });
  await_next_turn(server.worker());
  ASSERT_TRUE(transfer(link.dialled, link.accepted, pattern(100, 1)));
  EXPECT_EQ(uring_metric(server.stack(), "multishot_bytes"), 0U);
}

TEST(UringBatching, ShortSendsWaitAtAFullSocketAndTheEndFollowsThem) {
  Host server(posix_host("ms_tcp_rcvbuf=4K"));
  Host client(uring_host(kBatching, "ms_tcp_notsent_lowat=4K"));
  const Link link = link_up(client, server.serve());
  link.accepted.set_receiving(false);
  size_t sent = 0;
  while (link.dialled.taken_bytes() == sent) {
    ASSERT_LT(sent, 16_MiB);
    const Buffer bytes = pattern(1999, sent);
    link.accepted.expect(bytes);
    link.dialled.send(bytes);
    sent += bytes.size();
    if (link.dialled.taken_bytes() != sent) {
      await_full(link.dialled);
    }
  }
  link.dialled.shutdown();
  link.accepted.set_receiving(true);
  ASSERT_TRUE(link.accepted.await_closed());
  EXPECT_EQ(link.accepted.received_bytes(), link.dialled.taken_bytes());
}

TEST(UringBatching, FullQueuesAndSpentBuffersLoseNothing) {
  Host server(uring_host(kStarved));
  Host client(posix_host());
  const std::vector<Link> links = link_up_many(client, server.serve(), 24);
  for (const Link& link : links) {
    link.accepted.set_hooks(
        {.received = [](Probe& echo, Bytes bytes) { echo.send(Buffer::copy_of(bytes)); }});
  }
  size_t total = 0;
  for (const size_t size : {size_t{100}, 20_KiB, size_t{1}, 5_KiB}) {
    const Buffer bytes = pattern(size, size);
    for (const Link& link : links) {
      link.dialled.expect(bytes);
    }
    ASSERT_TRUE(send_all_at_once(links, bytes));
    total += size;
  }
  for (const Link& link : links) {
    EXPECT_TRUE(link.dialled.await_received(total));
  }
  EXPECT_GT(uring_metric(server.stack(), "buffer_shortages"), 0U);
}

TEST(UringBatching, AStalledReaderHoldsNoSharedBufferAndLittleMemory) {
  Host server(uring_host(kMultishot));
  Host client(posix_host());
  Listener& listener = server.serve();
  const Link stalled = link_up(client, listener);
  const Link other = link_up(client, listener);
  const BufferList flood = too_much();
  stalled.accepted.expect(flood);
  stalled.accepted.set_hooks({.received = [](Probe& probe, Bytes) { probe.set_receiving(false); }});
  run_on(server.worker(), [&] { stalled.dialled.send(flood); });
  ASSERT_TRUE(eventually([&] { return server.stack().stats().copied_bytes > 0; }));
  await_full(stalled.dialled);
  EXPECT_LE(server.stack().stats().copied_bytes, kMultishot.buffer_bytes * kMultishot.buffers * 2);

  await_next_turn(server.worker());
  const uint64_t before = uring_metric(server.stack(), "multishot_bytes");
  ASSERT_TRUE(transfer(other.dialled, other.accepted, pattern(100, 1)));
  EXPECT_EQ(uring_metric(server.stack(), "multishot_bytes") - before, 100U);

  stalled.dialled.drop_unsent();
  stalled.accepted.set_hooks({});
  stalled.accepted.set_receiving(true);
  EXPECT_TRUE(stalled.accepted.await_received(stalled.dialled.taken_bytes()));
}

TEST(UringBatching, ADestinationEndsTheMultishotReceiveAndIsFilledWithoutACopy) {
  Host server(uring_host(kMultishot));
  Host client(posix_host());
  const Link link = link_up(client, server.serve());
  ASSERT_TRUE(transfer(link.dialled, link.accepted, pattern(100, 1)));
  ASSERT_EQ(uring_metric(server.stack(), "multishot_bytes"), 100U);
  link.accepted.receive_into(Buffer::allocate(1_MiB));
  await_next_turn(server.worker());
  ASSERT_TRUE(transfer(link.dialled, link.accepted, pattern(1_MiB, 2)));
  EXPECT_EQ(link.accepted.placed_bytes(), 1_MiB);
  EXPECT_EQ(server.stack().stats().copied_bytes, 0U);
}

TEST(UringBatching, ASenderDoesNotSpinBesideAPeerThatHasShutDownAndDoesNotRead) {
  Host server(posix_host());
  Host client(uring_host(kBatching));
  const Link link = link_up(client, server.serve());
  link.dialled.set_receiving(false);
  link.accepted.set_receiving(false);
  link.accepted.shutdown();
  link.dialled.send(too_much());
  await_full(link.dialled);
  const uint64_t before = uring_metric(client.stack(), "operations");
  let_time_pass(client.worker(), std::chrono::milliseconds(20));
  EXPECT_LE(uring_metric(client.stack(), "operations") - before, 2U);

  const size_t taken = link.dialled.taken_bytes();
  link.accepted.set_receiving(true);
  EXPECT_TRUE(eventually([&] { return link.dialled.taken_bytes() > taken; }));
}

TEST(UringBatching, AMultishotAcceptOutlastsALackOfDescriptors) {
  std::atomic<int> warnings = 0;
  HostOptions options = uring_host();
  options.log = [&](LogLevel, std::string_view line) {
    EXPECT_NE(line.find("cannot accept"), std::string_view::npos) << line;
    EXPECT_NE(line.find("ulimit -n"), std::string_view::npos) << line;
    ++warnings;
  };
  Host server(options);
  Host client(posix_host());
  link_up(client, server.serve());  // The ring is open from here on.
  Listener& starved = server.listen();
  Probe& dialled = client.dial(starved.address());
  ASSERT_TRUE(dialled.await_connected());
  {
    const DescriptorFamine famine;
    starved.start();
    let_time_pass(server.worker(), std::chrono::milliseconds(120));
    ASSERT_TRUE(eventually([&] { return warnings > 0; }));
  }
  EXPECT_TRUE(transfer(dialled, starved.next(), pattern(100, 1)));
  EXPECT_EQ(warnings, 1);
}

}  // namespace
}  // namespace msgr::test
