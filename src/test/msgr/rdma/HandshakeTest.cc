#include <algorithm>

#include "msg/Devices.h"
#include "msg/async/rdma/device/Ports.h"
#include "test/msgr/rdma/Rig.h"

namespace msgr::test {
namespace {

constexpr std::string_view kBanner = "ceph v2\n and so on";

void greet_with_banner(Probe& probe) {
  probe.set_hooks({.connected = [](Probe& self) { self.send(Buffer::copy_of(kBanner)); }});
  probe.start();
}

/// Sends `bytes` over plain TCP, and returns what comes back before the other end closes.
std::string answer_to(const Listener& listener, const Buffer& bytes) {
  Host tcp(with_stack("async+posix"));
  Probe& probe = tcp.make_socket({.peer = listener.address()});
  std::string answer;
  probe.set_hooks({.connected = [&](Probe& self) { self.send(bytes); },
                   .received = [&](Probe&, Bytes more) { answer += as_text(more); }});
  probe.start();
  EXPECT_TRUE(probe.await_closed());
  return answer;
}

std::string refusal_of(const Listener& listener, const Buffer& bytes) {
  const std::string answer = answer_to(listener, bytes);
  if (!answer.starts_with(rdma::kRecordMagic)) {
    return "no record";
  }
  return std::get<rdma::Refusal>(*rdma::decode_record(as_bytes(answer))).text;
}

rdma::QueuePairHello valid_hello() {
  return {.mtu = 3,
          .queue_pair = 77,
          .buffer_bytes = 8192,
          .gid = rdma::to_gid(test_ip()),
          .partition = 0xffff};
}

Buffer hello_with_byte(size_t offset, uint8_t value) {
  Buffer bytes = rdma::encode_record(valid_hello());
  bytes.bytes()[offset] = std::byte{value};
  return bytes;
}

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

TEST(RdmaHandshake, ABadHelloIsRefusedWithTheReasonAndPinsNothing) {
  Host server;
  const Listener& listener = server.serve();
  EXPECT_MENTIONS(refusal_of(listener, Buffer::copy_of(kBanner)), "async+auto");
  EXPECT_MENTIONS(refusal_of(listener, hello_with_byte(8, 2)), "version 2");
  EXPECT_MENTIONS(refusal_of(listener, hello_with_byte(9, 9)), "does not decode");
  EXPECT_MENTIONS(refusal_of(listener, hello_with_byte(10, 3)), "cut short");
  EXPECT_MENTIONS(refusal_of(listener, hello_with_byte(11, 0xff)), "the limit is 1024");
  EXPECT_MENTIONS(refusal_of(listener, hello_with_byte(15, 6)), "out of range");
  EXPECT_EQ(pinned_bytes(server), 0);
}

TEST(RdmaHandshake, AGidThatIsNotTheDiallersAddressIsRefused) {
  Host server;
  rdma::QueuePairHello hello = valid_hello();
  hello.gid = rdma::to_gid(test_ip6());
  EXPECT_MENTIONS(refusal_of(server.serve(), rdma::encode_record(hello)), "not its address");
  EXPECT_TRUE(eventually([&] { return server.stack().stats().queue_pairs == 0; }));
}

TEST(RdmaHandshake, ADiallerThatStopsHalfWayIsDroppedAtTheDeadline) {
  Host server({.options = "ms_connection_ready_timeout=50ms"});
  Listener& listener = server.serve();
  EXPECT_MENTIONS(refusal_of(listener, rdma::encode_record(valid_hello()).slice(0, 20)), "in time");
  EXPECT_TRUE(answer_to(listener, rdma::encode_record(valid_hello())).starts_with("msgrRDMA"));
  EXPECT_TRUE(eventually([&] { return server.stack().stats().queue_pairs == 0; }));
  EXPECT_TRUE(listener.accepted().empty());
}

TEST(RdmaHandshake, BeyondTheLimitTheOldestSilentDiallerMakesWay) {
  Host server({.options = "ms_max_handshakes=2 ms_connection_ready_timeout=1h"});
  Listener& listener = server.serve();
  Host tcp(with_stack("async+posix"));
  Probe& oldest = tcp.dial(listener.address());
  ASSERT_TRUE(oldest.await_connected());
  Probe& newer = tcp.dial(listener.address());
  ASSERT_TRUE(newer.await_connected());

  Host client;
  link_up(client, listener);
  EXPECT_TRUE(oldest.await_closed());
  EXPECT_FALSE(newer.closed());
}

TEST(RdmaHandshake, AStrictDiallerNamesATcpOnlyPeer) {
  Host tcp(with_stack("async+posix"));
  Host client;
  Probe& dialled = client.dial(tcp.serve(greet_with_banner).address());
  ASSERT_TRUE(dialled.await_closed());
  EXPECT_EQ(dialled.reason().code(), Errc::stack_mismatch);
  EXPECT_MENTIONS(dialled.reason().message(), "async+auto");
}

TEST(RdmaHandshake, ClientsCannotTakeTheSeatsThatAreKeptForDaemons) {
  Host server({.options = "ms_async_rdma_receive_buffers=16"});  // Four seats.
  Listener& listener = server.serve();
  Host client;
  const auto dial = [&](bool daemon) {
    Probe& probe = client.make_socket({.peer = listener.address(), .daemon = daemon});
    probe.start();
    return probe.await_connected() ? Errc::ok : probe.reason().code();
  };
  for (int seat = 0; seat < 3; ++seat) {
    link_up(client, listener);
  }
  EXPECT_EQ(dial(false), Errc::over_limit);
  EXPECT_EQ(dial(true), Errc::ok);
  EXPECT_EQ(dial(true), Errc::over_limit);

  Probe& impostor = listener.next();
  impostor.with_socket(
      [](ConnectedSocket& socket) { socket.on_session_ready({EntityType::client}); });
  ASSERT_TRUE(impostor.await_closed());
  EXPECT_EQ(impostor.reason().code(), Errc::over_limit);
}

TEST(RdmaHandshake, Ipv6Works) {
  Host server;
  Host client;
  Listener& listener = server.listen(test_ip6());
  listener.start();
  const auto [dialled, accepted] = link_up(client, listener);
  EXPECT_TRUE(transfer(dialled, accepted, pattern(100_KiB, 1)));
}

TEST(AutoStack, OnePortServesRdmaAndPlainTcp) {
  Host server(with_stack("async+auto"));
  Listener& listener = server.serve([](Probe& probe) {
    probe.set_receiving(false);
    probe.start();
  });
  Host client;
  EXPECT_EQ(link_up(client, listener).accepted.info().stack, "rdma");

  // It begins as the magic does, so the listener has to wait for more.
  Host tcp(with_stack("async+posix"));
  Probe& dialled = tcp.dial(listener.address());
  ASSERT_TRUE(dialled.await_connected());
  BufferList bytes = Buffer::copy_of("msgrRDM");
  dialled.send(bytes);
  const Buffer rest = pattern(1_MiB, 1);
  bytes.append("?");
  bytes.append(rest);
  dialled.send(bytes.slice(7, bytes.size() - 7));

  Probe& accepted = listener.next();
  EXPECT_EQ(accepted.info().stack, "posix");
  accepted.expect(bytes);
  accepted.receive_into(Buffer::allocate(600_KiB));
  accepted.set_receiving(true);
  EXPECT_TRUE(accepted.await_received(bytes.size()));
  EXPECT_EQ(accepted.placed_bytes(), 600_KiB);
  EXPECT_TRUE(transfer(accepted, dialled, rest));
  dialled.shutdown();
  EXPECT_TRUE(accepted.await_closed());
}

TEST(AutoStack, TheDefaultListPrefersSharedMemoryAndThenRdma) {
  Host client(with_stack("async+auto", "ms_async_auto_stacks=shm,rdma,posix"));
  for (const auto& [type, list, expected] : {std::tuple{"async+auto", "shm,rdma,posix", "shm"},
                                             {"async+auto", "rdma,posix", "rdma"},
                                             {"async+rdma", "posix", "rdma"}}) {
    Host server(with_stack(type, std::string("ms_async_auto_stacks=") + list));
    const Listener& listener = server.serve(greet_with_banner);
    Probe& dialled = client.dial(listener.address());
    ASSERT_TRUE(dialled.await_connected());
    EXPECT_EQ(dialled.info().stack, expected) << type << " " << list;
  }
}

TEST(AutoStack, ATcpOnlyPeerIsRedialledRememberedAndLoggedOnce) {
  Host tcp(with_stack("async+posix"));
  Listener& listener = tcp.serve(greet_with_banner);
  std::atomic<int> lines = 0;
  HostOptions options = with_stack("async+auto");
  options.log = [&](LogLevel, std::string_view line) {
    lines += line.find("using TCP") != std::string_view::npos ? 1 : 0;
  };
  Host client(options);
  for (int dial = 0; dial < 3; ++dial) {
    Probe& dialled = client.dial(listener.address());
    ASSERT_TRUE(dialled.await_received(kBanner.size()));
    EXPECT_EQ(dialled.info().stack, "posix");
    EXPECT_MENTIONS(dialled.info().stack_reason, "speaks only TCP");
  }
  EXPECT_TRUE(eventually([&] { return listener.accepted().size() >= 4; }));
  EXPECT_EQ(listener.accepted().size(), 4);
  EXPECT_EQ(lines, 1);
}

TEST(AutoStack, WithoutADeviceAtEitherEndItUsesTcpAndSaysWhy) {
  const std::string none = "ms_async_rdma_device_name=absent0";
  for (const bool at_dialler : {true, false}) {
    Host server(with_stack("async+auto", at_dialler ? "" : none));
    Host client(with_stack("async+auto", at_dialler ? none : ""));
    Listener& listener = server.serve();
    Probe& dialled = client.dial(listener.address());
    ASSERT_TRUE(dialled.await_connected());
    EXPECT_MENTIONS(dialled.info().stack_reason, "absent0");
    dialled.send(Buffer::copy_of(kBanner));
    EXPECT_TRUE(listener.next().await_received(kBanner.size()));
  }
}

TEST(DeviceListing, ShowsTheAddressThatTheTestsUse) {
  const DeviceReport report = list_devices();
  EXPECT_FALSE(report.problem) << report.problem.cause;
  bool found = false;
  for (const DeviceInfo& device : report.devices) {
    for (const DevicePort& port : device.ports) {
      found =
          found || (port.state == "active" && !port.problem && port.mtu_bytes >= 256 &&
                    std::ranges::count(port.addresses, test_ip().host(), &DeviceAddress::ip) > 0);
    }
  }
  EXPECT_TRUE(found);
}

}  // namespace
}  // namespace msgr::test
