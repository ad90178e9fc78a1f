// A peer that writes where it should not, or takes back what it has offered.

#include <cstring>
#include <future>
#include <random>

#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/shm/Mappings.h"
#include "test/msgr/stack/contract/Host.h"

namespace msgr::test {
namespace {

/// Flips bits all over some memory, on a thread of its own, and mostly flips them back.
class Scribbler {
 public:
  Scribbler(MutableBytes memory, unsigned seed)
      : thread_([this, memory, seed](const std::stop_token& stop) {
          std::minstd_rand random(seed);
          for (; !stop.stop_requested(); ++flips_) {
            const std::atomic_ref byte(
                reinterpret_cast<uint8_t&>(memory[random() % memory.size()]));
            const auto bit = static_cast<uint8_t>(1U << (random() % 8));
            byte.fetch_xor(bit);
            if (flips_ % 4096 != 0) {
              byte.fetch_xor(bit);
            }
          }
        }) {}

  uint64_t flips() const { return flips_; }

 private:
  std::atomic<uint64_t> flips_ = 0;
  std::jthread thread_;
};

TEST(ShmScribbler, CannotChangeBytesThatAreBeingDelivered) {
  for (const bool placed : {false, true}) {
    Host server;
    Host client;
    const auto [dialled, accepted] = link_up(client, server.serve());
    const PeersView view;
    const Buffer sent = pattern(1000, 1);
    std::promise<bool> unchanged;
    accepted.set_hooks({.received = [&](Probe& probe, Bytes bytes) {
      std::ranges::fill(view.from_dialler().bytes.first(2 * sent.size()), std::byte{0});
      unchanged.set_value(as_text(bytes) == sent.text());
      probe.close();
    }});
    if (placed) {
      accepted.receive_into(Buffer::allocate(sent.size()));
    }
    dialled.send(sent);
    EXPECT_TRUE(unchanged.get_future().get());
    accepted.destroy();
  }
}

TEST(ShmScribbler, FaultsItsConnectionWithAMalformedRecordOrAnImpossiblePosition) {
  for (const bool as_writer : {true, false}) {
    Host server;
    Host client;
    const auto [dialled, accepted] = link_up(client, server.serve());
    const PeersView view;
    accepted.set_receiving(false);
    if (as_writer) {
      view.from_dialler().header_at(0).store({UINT32_MAX, shm::RecordKind::bytes});
      accepted.set_receiving(true);
    } else {
      view.from_dialler().control->consumed = uint64_t{1} << 40U;
      dialled.send(too_much());
    }
    const Probe& victim = as_writer ? accepted : dialled;
    ASSERT_TRUE(victim.await_closed());
    EXPECT_EQ(victim.reason().code(), Errc::protocol_error);
  }
}

TEST(ShmScribbler, CannotMakeAnOfferThatWasNotAgreedOrPointsNowhere) {
  for (const std::string single_copy : {"never", "always"}) {
    Host server({.options = "ms_async_shm_single_copy=" + single_copy});
    Host client;
    const auto [dialled, accepted] = link_up(client, server.serve());
    const PeersView view;
    accepted.set_receiving(false);
    const shm::Offer offer{1, UINT64_MAX};
    std::memcpy(view.from_dialler().payload_at(0), &offer, sizeof offer);
    view.from_dialler().header_at(0).store({sizeof offer, shm::RecordKind::offer});
    accepted.set_receiving(true);
    ASSERT_TRUE(accepted.await_closed());
    EXPECT_EQ(accepted.reason().code(),
              single_copy == "never" ? Errc::protocol_error : Errc::connection_lost);
    EXPECT_EQ(accepted.received_bytes(), 0U);

    // A lossless session would send the same piece again, so now it must go through the ring.
    const Link next = link_up(client, server.serve());
    EXPECT_TRUE(transfer(next.dialled, next.accepted, pattern(1_MiB, 1)));
    EXPECT_GE(client.stack().stats().copied_bytes, 1_MiB);
  }
}

TEST(Shm, ACopyIsCountedByTheTimeThePeerCanSeeIt) {
  std::array<std::byte, 1000> memory{};
  std::promise<uint64_t> counted_at_release;
  Host server;
  Host client;
  const Link link = link_up(client, server.serve());
  // The socket lets go of the memory just after it has published the copy.
  BufferList bytes = Buffer::wrap(
      memory, [&] { counted_at_release.set_value(client.stack().stats().copied_bytes); });
  link.dialled.with_socket([&](ConnectedSocket& socket) { socket.send(bytes); });
  ASSERT_TRUE(bytes.empty());
  EXPECT_EQ(counted_at_release.get_future().get(), memory.size());
}

TEST(Shm, WhatWasOfferedOutlastsThePeersShutdown) {
  Host server;
  Host client;
  const auto [dialled, accepted] = link_up(client, server.serve());
  const Buffer block = pattern(1_MiB, 1);
  accepted.expect(block);
  accepted.set_receiving(false);
  dialled.send(block);
  dialled.shutdown_after_sending();
  accepted.shutdown();
  let_time_pass(client.worker(), std::chrono::milliseconds(10));
  accepted.set_receiving(true);
  EXPECT_TRUE(accepted.await_received(block.size()));
  EXPECT_TRUE(dialled.await_closed());
}

TEST(ShmScribbler, ThatClosesAndReusesWhatItOfferedHasNoneOfItDelivered) {
  Host server;
  Host client;
  const auto [dialled, accepted] = link_up(client, server.serve());
  const Buffer block = pattern(1_MiB, 1);
  accepted.set_receiving(false);
  dialled.send(block);
  ASSERT_EQ(dialled.taken_bytes(), block.size());
  dialled.close();
  fill_pattern(block.bytes(), 2);
  accepted.set_receiving(true);
  ASSERT_TRUE(accepted.await_closed());
  EXPECT_TRUE(mentions(accepted.reason(), "the bytes that it offered are gone"));
  EXPECT_EQ(accepted.received_bytes(), 0U);
}

/// Sends messages for a while, or until the connection ends, beside a Scribbler.
void scribble_on_traffic(Node& client, const Node& server, size_t data_bytes, bool on_controls) {
  const ConnectionRef connection = client.round_trip(client.connect_to(server));
  send(connection, numbered(0, data_bytes, kFast));
  client.round_trip(connection);
  {
    const PeersView view;
    const Scribbler scribbler(on_controls ? view.all().first(2 * sizeof(shm::RingControl))
                                          : view.from_dialler().bytes.first(16_KiB),
                              static_cast<unsigned>(data_bytes));
    for (uint64_t tid = 0; tid < 200 || scribbler.flips() < 20'000; ++tid) {
      if (!connection->send_message(numbered(tid, data_bytes, kFast))) {
        break;
      }
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
  connection->mark_down();
}

TEST(ShmScribbler, ThatScribblesFaultsOnlyItsOwnConnectionAndNoMessageThatPassesHasChanged) {
  for (const std::string crc : {"true", "false"}) {
    const std::string options =
        "ms_log_level=error ms_max_message_bytes=1M ms_async_shm_crc=" + crc;
    std::atomic<size_t> checked = 0;
    std::atomic<size_t> changed = 0;
    Node server(osd({Policy::stateless_server(), options + " ms_type=async+auto"}));
    server.set_hooks({.message = [&](MessagePtr& message) {
      if (message->type == kFast) {
        ++checked;
        changed += message->data == pattern(message->data.size(), message->tid) ? 0 : 1;
        message.reset();
      }
    }});
    Node bystander({.options = "ms_type=async+posix"});
    const ConnectionRef unharmed = bystander.round_trip(bystander.connect_to(server));
    for (const size_t data_bytes : {0, 100, 3000, 7000, 40'000}) {
      for (const bool on_controls : {false, true}) {
        Node client({.options = options});
        scribble_on_traffic(client, server, data_bytes, on_controls);
        client.stop();
        await([] { return shm_mappings().empty(); });
      }
    }
    bystander.round_trip(unharmed);
    server.stop();
    EXPECT_GT(checked, 0U);
    EXPECT_TRUE(crc == "false" || changed == 0) << changed;
  }
}

}  // namespace
}  // namespace msgr::test
