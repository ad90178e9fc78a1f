// Floods and shortages, against a server in another process.

#include <sys/resource.h>

#include <csignal>

#include "msg/auth/Methods.h"
#include "test/msgr/auth/KeyedCluster.h"
#include "test/msgr/auth/RawPeer.h"

namespace msgr::test {
namespace {

constexpr uint32_t kCrowd = 1000;
constexpr size_t kMemoryAllowed = 100 * kMegabyte;

// A sanitizer's shadow and red zones multiply what is resident. Plain builds hold the real bound.
#if defined(__SANITIZE_THREAD__)
constexpr size_t kShadowFactor = 8;
#elif defined(__SANITIZE_ADDRESS__)
constexpr size_t kShadowFactor = 3;
#else
constexpr size_t kShadowFactor = 1;
#endif

class Exhaustion : public KeyedCluster {
 protected:
  Exhaustion() {
    rlimit descriptors{};
    ::getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &descriptors);
  }

  /// No timeout comes to the server's aid.
  void start(const std::string& options = {}) {
    const std::string lean = "allocator_may_return_null=1:quarantine_size_mb=1";
    server_.emplace(Words{MSGR_ECHO_SERVER,
                          "ms_connection_ready_timeout=1h ms_receive_stall_timeout=1h " + options},
                    ProcessOptions{{"ASAN_OPTIONS=" + lean, "TSAN_OPTIONS=" + lean}});
    address_ = *Address::parse(server_->await_line("listening on "));
  }

  void await_log(std::string_view text) {
    await([&] {
      check_alive();
      return mentions(server_->err(), text);
    });
  }
  void check_alive() {
    if (!server_->running()) {
      give_up("the server died: " + testing::PrintToString(server_->wait()), Where::current());
    }
  }

  std::string proc(const std::string& file) const {
    return "/proc/" + std::to_string(server_->pid()) + "/" + file;
  }
  size_t status_bytes(const std::string& field) const {
    const std::string status = read_file(proc("status"));
    return kKilobyte * std::stoul(status.substr(status.find(field + ":") + field.size() + 1));
  }
  std::chrono::nanoseconds processor_time() const {
    clockid_t clock{};
    timespec time{};
    EXPECT_EQ(::clock_getcpuclockid(server_->pid(), &clock), 0);
    EXPECT_EQ(::clock_gettime(clock, &time), 0);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }
  void limit(decltype(RLIMIT_AS) resource, rlim_t value) const {
    const rlimit both{value, value};
    ASSERT_EQ(::prlimit(server_->pid(), resource, &both, nullptr), 0);
  }

  /// Returns after 200 ms in which the server has hardly run, which one that spins never has.
  void await_rest() {
    await([&] {
      check_alive();
      const auto before = processor_time();
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      return processor_time() - before < std::chrono::milliseconds(4);
    });
  }

  void expect_served(NodeOptions options = {}) {
    Node honest(std::move(options));
    send(honest->connect_to(EntityType::osd, address_), numbered(1, 4 * kMegabyte, kEcho));
    await([&] {
      check_alive();
      return honest.unread() > 0;
    });
    honest.receive_range(1, 2, 4 * kMegabyte);
  }

  /// Returns once the server has dealt with all that the sockets send.
  void crowd(const std::function<std::string(uint32_t number)>& script) {
    for (uint32_t number = 1; number <= kCrowd; ++number) {
      crowd_.emplace_back(&sockets_.dial(address_.socket))->write(script(number));
    }
    for (BareSocket* bare : crowd_) {
      bare->read(1);
    }
    await_rest();
  }

  /// Peers announce messages of ever smaller sizes, to take whatever memory is left.
  void expect_to_outlast_announcements() {
    uint32_t nonce = 0;
    for (uint32_t bytes = 16 * kMegabyte; bytes >= 4 * kKilobyte; bytes /= 2) {
      for (int i = 0; i < 32; ++i) {
        sockets_.dial(address_.socket)
            .write(joining_bytes(address_, ++nonce) + announcement_bytes(bytes));
      }
    }
    await_log("out of memory");
    await_rest();
    Node honest;
    honest.round_trip(honest->connect_to(EntityType::osd, address_));
  }

  void expect_small() const {
    const size_t peak = status_bytes("VmHWM");
    std::printf("the server's peak: %zu MiB\n", peak / kMegabyte);
    EXPECT_LT(peak, kMemoryAllowed * kShadowFactor);
  }

  std::optional<Process> server_;
  Address address_;
  BareStack sockets_;
  std::vector<BareSocket*> crowd_;
};

TEST_F(Exhaustion, AThousandSilentSockets) {
  start();
  crowd([](uint32_t /*number*/) { return ""; });
  expect_served();
  expect_small();
}

TEST_F(Exhaustion, AThousandSocketsOfNoise) {
  start();
  crowd([&](uint32_t number) {
    const std::string script = joining_bytes(address_, number);
    return script.substr(0, number % (script.size() + 1)).append(pattern(4096, number).text());
  });
  expect_served();
  expect_small();
  EXPECT_LT(std::ranges::count(server_->err(), '\n'), kCrowd / 2) << "the log is not rationed";
}

/// The beginning of a handshake whose second frame announces 64 KiB and has `size` bytes of noise.
std::string long_handshake(size_t size) {
  return opening_bytes() + preamble_bytes(protocol::Tag::auth_request, {65536}) +
         std::string(size, 'x');
}

TEST_F(Exhaustion, AThousandHandshakeFramesThatLackTheirLastByte) {
  start();
  crowd([](uint32_t /*number*/) { return long_handshake(65535); });
  expect_served();
  expect_small();
}

// A closed link is freed only in a later turn, and here each worker reads all of its own in one.
TEST_F(Exhaustion, AThousandLongHandshakesThatArriveWhileTheServerStandsStill) {
  for (const size_t size : {65535, 65540}) {  // They are evicted, or they fail their checksums.
    start("ms_async_op_threads=16");
    crowd([](uint32_t /*number*/) { return ""; });
    server_->signal(SIGSTOP);
    const std::string script = long_handshake(size);
    for (BareSocket* bare : crowd_) {
      bare->write(script);
    }
    await([&] { return crowd_.back()->written() == script.size(); });
    server_->signal(SIGCONT);
    await_log(size == 65535 ? "too many long handshakes" : "failed its checksum");
    await_rest();
    expect_small();
    std::ranges::for_each(std::exchange(crowd_, {}), &BareSocket::close);
  }
}

TEST_F(Exhaustion, AThousandHugeMessagesThatStall) {
  start();
  crowd([&](uint32_t number) {
    return joining_bytes(address_, number) + announcement_bytes(256 * kMegabyte);
  });
  for (BareSocket* bare : crowd_) {
    bare->write(std::string(100000, 'x'));
  }
  await_rest();
  expect_served();
  expect_small();
}

TEST_F(Exhaustion, AThousandReplaysOfAKeyedGreeting) {
  start("keyring=" + all_keys_);
  const auto registry =
      *AuthRegistry::create(options_for("client.alice", own_key("client.alice")), Logger());
  const auto exchange =
      registry->for_dialling(EntityType::osd).methods.at(0)->dial({.own_name = "client.alice"});
  const std::string script =
      opening_bytes() + frame_bytes(protocol::AuthRequest{
                            kAuthPsk, {ConnectionMode::secure}, step_now(*exchange, "").payload});
  crowd([&](uint32_t /*number*/) { return std::string(script); });
  expect_served(client("client.alice"));
  expect_small();
}

TEST_F(Exhaustion, KeepalivesFromAPeerThatDoesNotRead) {
  start();
  RawPeer peer(sockets_, address_);
  peer.join(ident_for(client_address(1), address_, 1));
  peer.bare().set_receiving(false);
  std::string burst;
  while (burst.size() < kMegabyte) {
    burst += frame_bytes(protocol::Keepalive{{1000, 0}});
  }
  const auto flood = [&](size_t bursts) {
    const size_t end = peer.bare().written() + bursts * burst.size();
    while (bursts-- > 0) {
      peer.bare().write(burst);
    }
    await([&] { return peer.bare().written() >= end; });
    await_rest();
    return status_bytes("VmRSS");
  };
  const size_t before = flood(8);
  EXPECT_LT(flood(16), before + 4 * kMegabyte * kShadowFactor);
  expect_served();
}

TEST_F(Exhaustion, RunningOutOfDescriptors) {
  start();
  Node known;
  const ConnectionRef connection = known.round_trip(known->connect_to(EntityType::osd, address_));
  limit(RLIMIT_NOFILE, 64);
  std::vector<BareSocket*> all(100);
  std::ranges::generate(all, [&] { return &sockets_.dial(address_.socket); });
  await_log("Too many open files");
  await_rest();
  known.round_trip(connection);

  std::ranges::for_each(all, &BareSocket::close);
  expect_served();
}

TEST_F(Exhaustion, AnnouncementsOfEverySizeCannotTakeTheLastOfTheMemory) {
  start();
  expect_served();
  limit(RLIMIT_AS, status_bytes("VmSize") + 100 * kMegabyte);
  expect_to_outlast_announcements();
}

// A sanitizer's heap is mapped in advance, so there small blocks never run out.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_F(Exhaustion, AnnouncementsCannotTakeTheLastOfALimitOnDataEither) {
  start();
  expect_served();
  const size_t allowed = status_bytes("VmData") + 100 * kMegabyte;
  limit(RLIMIT_DATA, allowed);
  expect_to_outlast_announcements();
  EXPECT_LT(status_bytes("VmData"), allowed - 8 * kMegabyte);
}

TEST_F(Exhaustion, SmallMessagesAndNewSocketsCannotTakeTheLastOfTheMemory) {
  start("ms_async_op_threads=1");
  expect_served();
  limit(RLIMIT_AS, status_bytes("VmSize") + 20 * kMegabyte);
  Node flood;
  const Buffer payload = pattern(3000, 1);
  const ConnectionRef connection = flood->connect_to(EntityType::osd, address_);
  await([&] {
    for (int i = 0; i < 1000; ++i) {
      MessagePtr message = make_message(kQueued);
      message->front = payload;
      std::ignore = connection->send_message(std::move(message));
    }
    return connection->state() == ConnectionState::closed;
  });
  await_log("out of memory");

  for (uint32_t nonce = 1; nonce <= kCrowd; ++nonce) {
    sockets_.dial(address_.socket)
        .write(opening_bytes() + preamble_bytes(protocol::Tag::auth_request, {65536}) + "x");
  }
  await_log("turned a peer away: out of memory");
  await_rest();
}
#endif

TEST_F(Exhaustion, RunningOutOfMemoryCostsOneConnection) {
  start();
  expect_served();
  limit(RLIMIT_AS, status_bytes("VmSize") + 200 * kMegabyte);
  BareSocket& greedy = sockets_.dial(address_.socket);
  greedy.write(joining_bytes(address_, 1) + announcement_bytes(256 * kMegabyte));
  EXPECT_TRUE(greedy.closes());
  await_log("out of memory");
  await_rest();
  expect_served();
}

}  // namespace
}  // namespace msgr::test
