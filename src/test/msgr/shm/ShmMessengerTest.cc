// What users of async+shm and async+auto see.

#include <csignal>

#include "test/msgr/addresses/Lan.h"
#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/shm/Mappings.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

const std::string kAuto = "ms_type=async+auto ms_async_rdma_device_name=absent0";

uint64_t metric(const Node& node, std::string_view name) {
  const std::vector<StackMetric> metrics = node->stats().stack.metrics;
  return metrics.at(std::ranges::find(metrics, name, &StackMetric::name) - metrics.begin()).value;
}

NodeOptions server_with(const std::string& options) {
  return osd({Policy::stateless_server(), options});
}

TEST(ShmAuto, PrefersItOverBothIpVersionsAndAtAWildcard) {
  for (const char* address : {"v2:127.0.0.1:0", "v2:127.0.0.9:0", "v2:[::1]:0", "v2:0.0.0.0:0"}) {
    const Pair pair(osd({.policy = Policy::stateless_server(),
                         .options = kAuto,
                         .address = *Address::parse(address)}),
                    {.options = kAuto});
    EXPECT_EQ(pair.dialled->info().stack, "shm") << address;
    EXPECT_EQ(pair.accepted->info().stack, "shm") << address;
    EXPECT_EQ(pair.accepted->info().peer_socket, pair.dialled->info().local_socket);
  }
}

TEST(ShmAuto, MovesOnFromAPeerThatLacksIt) {
  const Pair pair(server_with("ms_type=async+posix"), {.options = kAuto});
  EXPECT_EQ(pair.dialled->info().stack, "posix");
  EXPECT_TRUE(contains(pair.dialled->info().skipped_stacks.at(0).reason, "does not speak shm"));
}

TEST(ShmAuto, MovesOnFromAnotherHostWithoutAskingItOrWarning) {
  const Lan lan(2);
  lan.enter(1);
  const Node server(osd({.policy = Policy::stateless_server(),
                         .options = kAuto,
                         .address = *Address::parse("v2:192.0.2.1:0")}));
  Node neighbour({.options = kAuto});
  EXPECT_EQ(neighbour.round_trip(neighbour.connect_to(server))->info().stack, "shm");
  lan.enter(2);
  Node client({.options = kAuto});
  const ConnectionInfo info = client.round_trip(client.connect_to(server))->info();
  EXPECT_EQ(info.stack, "posix");
  EXPECT_TRUE(contains(info.skipped_stacks.at(0).reason, "192.0.2.1 is another host"));
  EXPECT_FALSE(client.logged("shm")) << client.log();

  Node insisting;
  insisting.connect_to(server);
  EXPECT_TRUE(mentions(insisting.await(Event::reset).reason, "is on another host"));
}

TEST(Shm, NamesAMismatchOfStacksAtEitherEnd) {
  for (const bool dialler_has_it : {true, false}) {
    const std::string tcp = "ms_type=async+posix";
    const Node server(server_with(dialler_has_it ? tcp : ""));
    const Node client({.options = dialler_has_it ? "" : tcp});
    client.connect_to(server);
    const Error reason = client.await(Event::reset).reason;
    EXPECT_EQ(reason.code(), Errc::stack_mismatch);
    EXPECT_TRUE(mentions(reason, "async+auto"));
  }
}

TEST(Shm, NoticesAKilledPeerWithoutHeartbeatsAndKeepsNothing) {
  Server server;
  Node client({.options = "ms_heartbeat_timeout=3600"});
  client->connect_to(EntityType::any, list_of(server.address));
  client.await(Event::connect);
  EXPECT_EQ(shm_mappings().size(), 1U);
  server.process.signal(SIGKILL);
  client.await(Event::reset);
  await([] { return shm_mappings().empty(); });
}

TEST(Shm, CopiesOnceBetweenProcessesOfOneUserAndTwiceIntoAContainer) {
  const Server server;
  const Words bench =
      client_command("bench", server.address, {"--verify", "--json", "--size=1M", "--count=4"});
  const Finished beside = run(bench);
  ASSERT_EQ(beside.status, 0) << beside;
  // Within our user namespace, only Yama's strictest setting forbids one process to read another.
  const std::string scope = read_file("/proc/sys/kernel/yama/ptrace_scope");
  EXPECT_EQ(json_number(beside.out, "copied_bytes") < kMegabyte, scope < "3") << beside;

  const Finished contained = run(Words{"unshare", "--pid", "--fork", "--mount-proc"} + bench);
  ASSERT_EQ(contained.status, 0) << contained;
  EXPECT_GE(json_number(contained.out, "copied_bytes"), 8 * kMegabyte);
}

TEST(Shm, ALongStreamTriesBothWaysOfCopyingUnlessToldWhich) {
  constexpr uint64_t kMessages = 12;
  for (const std::string choice : {"auto", "always", "never"}) {
    Pair pair(server_with("ms_async_shm_single_copy=" + choice));
    const Buffer block = pattern(4 * kMegabyte, 1);
    for (uint64_t count = 0; count < kMessages; ++count) {
      MessagePtr message = numbered(count);
      message->data = block;
      send(pair.dialled, std::move(message));
      ASSERT_TRUE(pair.server.receive()->data == block);
    }
    const uint64_t once = metric(pair.server, "shm_single_copy_bytes");
    EXPECT_EQ(once == 0, choice == "never") << once;
    EXPECT_EQ(once == kMessages * block.size(), choice == "always") << once;
  }
}

TEST(Shm, RingsNoDoorbellWhileBothEndsAreAwake) {
  const std::string spinning = "ms_async_op_threads=1 ms_async_polling_us=10000000";
  Pair pair(server_with(spinning), {.options = spinning});
  const auto doorbells = [&] {
    return metric(pair.client, "shm_doorbells") + metric(pair.server, "shm_doorbells");
  };
  pair.client.round_trip(pair.dialled);
  const uint64_t before = doorbells();
  for (int count = 0; count < 20; ++count) {
    pair.client.round_trip(pair.dialled);
  }
  EXPECT_EQ(doorbells(), before);
}

TEST(Shm, AnIdleConnectionSleepsAndGivesBackTheMemoryOfABurst) {
  // The rest of 64 KiB is for what the two ends hold on the heap.
  constexpr size_t kIdleBytes = 44 * kKilobyte;
  for (const std::string single_copy : {"never", "auto"}) {
    const std::string options = "ms_async_shm_single_copy=" + single_copy;
    Pair pair(server_with(options), {.options = options});
    const PeersView view;
    for (int burst = 0; burst < 2; ++burst) {
      send_range(pair.dialled, 0, 8, 300 * kKilobyte, kEcho);
      pair.client.receive_range(0, 8, 300 * kKilobyte);
      await([&] { return resident_bytes(view.all()) <= kIdleBytes; });
      await([&] { return view.from_dialler().control->reader_asleep == 1; });
      for (int count = 0; count < 200; ++count) {
        pair.client.round_trip(pair.dialled);
      }
      await([&] { return resident_bytes(view.all()) <= kIdleBytes; });
    }
    EXPECT_GT(metric(pair.client, "shm_doorbells"), 0U);
  }
}

TEST(Shm, ALossyMessageThatWasSentArrivesThoughItsSenderStopsAtOnce) {
  Pair pair;
  const Recorder<Outcome> outcomes;
  const Gate gate;
  pair.accepted->post(gate.barrier());
  gate.await_arrival();
  send(pair.dialled, numbered(1, 2 * kMegabyte), {.on_outcome = outcomes});
  await_flush(pair.dialled);
  EXPECT_TRUE(outcomes.all().empty());
  gate.open();
  EXPECT_EQ(outcomes.first(), Outcome::sent);
  pair.client.stop();
  pair.server.receive_range(1, 2, 2 * kMegabyte);
}

TEST(Shm, LeavesChecksumsOutOnlyIfBothEndsAgree) {
  for (const auto& [server_crc, client_crc] :
       {std::pair{"false", "false"}, {"true", "false"}, {"false", "true"}}) {
    Pair pair(server_with(std::string("ms_async_shm_crc=") + server_crc),
              {.options = std::string("ms_async_shm_crc=") + client_crc});
    const PeersView view;
    const Gate gate;
    pair.accepted->post(gate.barrier());
    gate.await_arrival();
    send(pair.dialled, numbered(2, 100));
    await_flush(pair.dialled);
    const MutableBytes ring = view.from_dialler().bytes.first(16 * kKilobyte);
    const size_t at = as_text(ring).find(pattern(100, 2).text());
    ASSERT_NE(at, std::string::npos);
    ring[at] ^= std::byte{1};
    gate.open();
    if (std::string(server_crc) == client_crc) {
      EXPECT_NE(pair.server.receive()->data, pattern(100, 2));
    } else {
      EXPECT_EQ(pair.server.await(Event::reset).reason.code(), Errc::corrupt);
    }
  }
}

}  // namespace
}  // namespace msgr::test
