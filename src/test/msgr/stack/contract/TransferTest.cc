// Sending, receiving, placing and holding back.

#include <iostream>
#include <random>

#include "msg/async/Registration.h"
#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

/// Each side of every power of two at which a stack is likely to change its ways.
std::vector<size_t> telling_sizes() {
  std::vector<size_t> sizes = {1, 2, 63, 220, 221, 4_MiB + 3};
  for (const size_t edge : {size_t{512}, 4_KiB, 8_KiB, 16_KiB, 32_KiB, 64_KiB, 256_KiB, 1_MiB}) {
    sizes.insert(sizes.end(), {edge - 1, edge, edge + 1});
  }
  return sizes;
}

/// The same bytes, in separate pieces of at most `piece_bytes`.
BufferList in_pieces(const Buffer& whole, size_t piece_bytes) {
  BufferList pieces;
  for (size_t at = 0; at < whole.size(); at += piece_bytes) {
    pieces.append(
        Buffer::copy_of(whole.bytes().subspan(at, std::min(piece_bytes, whole.size() - at))));
  }
  return pieces;
}

Buffer pattern_from(NetworkStack& stack, size_t size) {
  Buffer buffer = stack.allocate(size);
  fill_pattern(buffer.bytes(), size);
  return buffer;
}

void expect_placed(const Link& link, const BufferList& bytes, const BufferList& destination) {
  const size_t before = link.accepted.placed_bytes();
  link.accepted.receive_into(destination);
  ASSERT_TRUE(transfer(link.dialled, link.accepted, bytes));
  EXPECT_EQ(link.accepted.placed_bytes() - before, destination.size());
  EXPECT_TRUE(destination == bytes.slice(0, destination.size()));
}

TEST_F(StackContract, SendingNothingDeliversNothing) {
  const auto [dialled, accepted] = link_up();
  dialled.send({});
  settle();
  EXPECT_EQ(accepted.events(), 1U);
  EXPECT_TRUE(transfer(dialled, accepted, pattern(1, 1)));
}

TEST_F(StackContract, EverySizeArrivesBothWays) {
  const auto [dialled, accepted] = link_up();
  for (const size_t size : telling_sizes()) {
    ASSERT_TRUE(transfer(accepted, dialled, pattern(size, size)));
    ASSERT_TRUE(transfer(dialled, accepted, pattern_from(client.stack(), size)));
  }
}

TEST_F(StackContract, EverySizeIsPlaced) {
  const Link link = link_up();
  for (const size_t size : telling_sizes()) {
    SCOPED_TRACE(size);
    expect_placed(link, pattern_from(client.stack(), size), server.stack().allocate(size));
    expect_placed(link, pattern(size, size + 1), Buffer::allocate(size));
  }
}

TEST_F(StackContract, SixtyFourMebibytesArriveAndArePlaced) {
  const Link link = link_up();
  ASSERT_TRUE(transfer(link.accepted, link.dialled, pattern(64_MiB, 1)));
  expect_placed(link, pattern_from(client.stack(), 64_MiB), server.stack().allocate(64_MiB));
}

TEST_F(StackContract, OnDataResumesAfterADestinationIsFull) {
  const Link link = link_up();
  for (const size_t size : {size_t{1}, size_t{1000}, 300_KiB}) {
    expect_placed(link, pattern_from(client.stack(), 600_KiB), server.stack().allocate(size));
  }
}

TEST_F(StackContract, ThousandsOfPiecesAreGatheredAndScattered) {
  const Link link = link_up();
  expect_placed(link, in_pieces(pattern(30_KiB, 1), 7), in_pieces(pattern(30_KiB, 2), 11));
  expect_placed(link, pattern_from(client.stack(), 1_MiB), in_pieces(pattern(1_MiB, 3), 5000));
}

TEST_F(StackContract, PinnedMemoryOfTheApplicationIsSentAndFilled) {
  const Buffer source = Registration::attach(pattern(1_MiB, 1));
  const Buffer destination = Registration::attach(pattern(1_MiB, 2));
  ASSERT_EQ(client.stack().pin(source).message(), "");
  ASSERT_EQ(server.stack().pin(destination).message(), "");
  expect_placed(link_up(), source.slice(13, 900_KiB), destination.slice(7, 900_KiB));
}

TEST_F(StackContract, BothEndsSendAtOnce) {
  const auto [dialled, accepted] = link_up();
  const Buffer there = pattern_from(client.stack(), 8_MiB);
  const Buffer back = pattern(8_MiB, 2);
  dialled.expect(back);
  accepted.send(back);
  EXPECT_TRUE(transfer(dialled, accepted, there));
  EXPECT_TRUE(dialled.await_received(back.size()));
}

// What a messenger does, at random: the handlers name destinations, and stop receiving for a turn.
TEST_F(StackContract, AnyMixOfPiecesDestinationsAndPausesKeepsTheStreamWhole) {
  for (unsigned seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    auto any_size = [random = std::mt19937(seed)]() mutable {
      const size_t ceiling = size_t{4} << (random() % 17);
      return 1 + random() % ceiling;
    };
    const auto [dialled, accepted] = link_up();
    accepted.set_hooks({.received = [this, any_size, calls = 0](Probe& probe, Bytes) mutable {
      if (++calls % 3 != 0 && !probe.has_destination()) {
        const size_t size = any_size();
        probe.receive_into(calls % 2 == 0 ? server.stack().allocate(size) : Buffer::allocate(size));
      }
      if (calls % 5 < 2) {
        probe.set_receiving(false);
        probe.worker().post([&probe] { probe.set_receiving(true); });
      }
    }});

    BufferList stream;
    for (size_t count = 0; count < 150; ++count) {
      const size_t size = any_size();
      stream.append(count % 2 == 0 ? pattern_from(client.stack(), size) : pattern(size, count));
    }
    accepted.expect(stream);
    for (BufferList rest = stream; !rest.empty();) {
      dialled.send(rest.take_front(std::min(rest.size(), 4 * any_size())));
    }
    dialled.shutdown_after_sending();
    ASSERT_TRUE(accepted.await_closed());
    EXPECT_EQ(accepted.received_bytes(), stream.size()) << accepted.reason().message();
    EXPECT_GT(accepted.placed_bytes(), 0U);
  }
}

TEST_F(StackContract, AReaderThatStopsHoldsBackItsPeerAndNobodyElse) {
  const auto [dialled, accepted] = link_up();
  const BufferList flood = too_much();
  accepted.expect(flood);
  accepted.set_receiving(false);
  dialled.send(flood);
  size_t taken = 0;
  do {
    taken = dialled.taken_bytes();
    settle();
  } while (dialled.taken_bytes() != taken);
  EXPECT_LT(dialled.taken_bytes(), flood.size());
  EXPECT_EQ(accepted.received_bytes(), 0U);

  // The bytes that were left behind go out after on_writable().
  size_t total = 0;
  run_on(dialled.worker(), [&, &sender = dialled] {
    sender.drop_unsent();
    total = sender.taken_bytes() + 1_MiB;
    sender.send(flood.slice(sender.taken_bytes(), 1_MiB));
  });
  accepted.set_receiving(true);
  EXPECT_TRUE(accepted.await_received(total));
}

TEST_F(StackContract, NothingIsPlacedWhileReceivingIsOff) {
  const auto [dialled, accepted] = link_up();
  const Buffer bytes = pattern_from(client.stack(), 1_MiB);
  accepted.expect(bytes);
  accepted.receive_into(server.stack().allocate(bytes.size()));
  accepted.set_receiving(false);
  dialled.send(bytes);
  settle();
  EXPECT_EQ(accepted.placed_bytes(), 0U);
  accepted.set_receiving(true);
  EXPECT_TRUE(accepted.await_received(bytes.size()));
}

TEST_F(StackContract, AnEndlessStreamDoesNotStarveItsNeighbours) {
  const auto [dialled, accepted] = link_up();
  const BufferList more = too_much();
  dialled.set_hooks({.writable = [more](Probe& probe) {
    probe.drop_unsent();
    probe.send(more);
  }});
  dialled.send(more);
  ASSERT_TRUE(eventually([&receiver = accepted] { return receiver.received_bytes() > 0; }));
  settle();
  EXPECT_FALSE(accepted.closed());
}

TEST_F(StackContract, SentMemoryIsLetGoOnceItHasArrived) {
  const auto [dialled, accepted] = link_up();
  for (const size_t size : {size_t{100}, 20_KiB, 1_MiB}) {
    const auto released = std::make_shared<std::atomic<bool>>(false);
    ASSERT_TRUE(transfer(
        dialled, accepted,
        pattern_from(client.stack(), size).with_release([released] { *released = true; })));
    EXPECT_TRUE(eventually([&] { return released->load(); })) << size;
  }
}

TEST_F(StackContract, TheOptionalCallsDoNoHarm) {
  const auto [dialled, accepted] = link_up();
  dialled.with_socket(&ConnectedSocket::watch_for_better_path);
  for (Probe* end : {&dialled, &accepted}) {
    end->with_socket([](ConnectedSocket& socket) {
      const RemoteMemory* memory = socket.remote_memory();
      socket.on_session_ready({.peer_type = EntityType::osd});
      EXPECT_EQ(socket.remote_memory(), memory);
      if (memory != nullptr && !stack_contract_subject().offers_remote_memory) {
        std::cerr
            << "The socket's RemoteMemory is not tested; set Subject::offers_remote_memory.\n";
      }
    });
  }
  EXPECT_TRUE(transfer(dialled, accepted, pattern(100, 1)));
  EXPECT_EQ(client.stack().stats().quarantined_bytes, 0U);
}

TEST(StackContractAlone, AllocatedMemoryIsPageAlignedAndOutlivesTheStack) {
  std::vector<Buffer> buffers;
  {
    const Host host;
    EXPECT_TRUE(host.stack().allocate(0).empty());
    EXPECT_THROW(host.stack().allocate(SIZE_MAX - 1), std::bad_alloc);
    for (const size_t size : telling_sizes()) {
      buffers.push_back(pattern_from(host.stack(), size));
      EXPECT_EQ(buffers.back().size(), size);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(buffers.back().data()) % kPageBytes, 0U);
    }
  }
  for (const Buffer& buffer : buffers) {
    EXPECT_TRUE(buffer.text() == pattern(buffer.size(), buffer.size()).text());
  }
}

TEST(StackContractAlone, TenThousandMessagesAreEchoedWhileClientsComeAndGo) {
  constexpr size_t kClients = 40;
  constexpr size_t kClientsAtOnce = 8;
  constexpr size_t kMessagesEach = 250;
  Host server({.workers = 2});
  Host client({.workers = 3});
  const Listener& listener = server.serve([](Probe& socket) {
    socket.set_hooks(
        {.received = [](Probe& echo, Bytes bytes) { echo.send(Buffer::copy_of(bytes)); },
         .closed = &Probe::close});
    socket.start();
  });

  std::vector<std::pair<Probe*, size_t>> visits;
  for (size_t index = 0; index < kClients + kClientsAtOnce; ++index) {
    if (index >= kClientsAtOnce) {
      const auto [leaver, total_bytes] = visits[index - kClientsAtOnce];
      ASSERT_TRUE(leaver->await_received(total_bytes));
      leaver->destroy();
    }
    if (index < kClients) {
      const size_t size = 1 + index * 37;
      const Buffer all = pattern(size * kMessagesEach, index);
      Probe& probe = client.make_socket({.peer = listener.address()}, index);
      probe.expect(all);
      probe.set_hooks({.received = [all, size](Probe& self, Bytes) {
        if (const size_t at = self.received_bytes(); at % size == 0 && at < all.size()) {
          self.send(all.slice(at, size));
        }
      }});
      probe.send(all.slice(0, size));
      probe.start();
      visits.emplace_back(&probe, all.size());
    }
  }
}

}  // namespace
}  // namespace msgr::test
