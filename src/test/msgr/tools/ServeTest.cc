#include <csignal>

#include "test/msgr/support/Pattern.h"
#include "test/msgr/tools/Inbox.h"

namespace msgr::test {
namespace {

TEST(Serve, SaysWhereItListensAndStopsCleanlyOnASignal) {
  for (const int number : {SIGINT, SIGTERM}) {
    Server server;
    const Address address = *Address::parse(server.address);
    EXPECT_EQ(address.socket.host(), test_ip().host());
    EXPECT_NE(address.socket.port(), 0);
    EXPECT_EQ(address.nonce, 0U);
    ASSERT_EQ(run(client_command("ping", server.address, {"--count", "2"})).status, 0);
    server.process.signal(number);
    const Finished finished = server.process.wait();
    EXPECT_EQ(finished.status, 0) << finished;
    EXPECT_TRUE(contains(finished.out, "messages_received=2 "));
  }
}

TEST(Serve, TakesTheGivenPortNonceAndEntity) {
  const ReservedPort port(test_ip());
  const std::string address = Address{port.address().socket, 7}.to_string();
  const Server server({"--bind", address, "--entity", "mds.5"});
  EXPECT_EQ(server.address, address);
  EXPECT_TRUE(
      contains(run(client_command("ping", address)).out, "connected to mds.5 at " + address));
}

TEST(Serve, ABusyPortIsAnError) {
  const Server server;
  EXPECT_TRUE(failed_with(run(command("serve", {"--bind", server.address})), "in use"));
}

TEST(Serve, CopiesOrAcknowledgesByTypeAndIgnoresTheRest) {
  const Server server;
  Inbox inbox;
  TestPeer client(inbox.handler(), {.name = {}, .policy = Policy::lossy_client()});
  const ConnectionRef connection =
      client.messenger().connect_to(EntityType::osd, *Address::parse(server.address));
  for (const uint16_t type : {0x1234, 0x7001, 0x7002}) {
    MessagePtr request = make_message(type);
    request->tid = type + 1;
    request->version = 9;
    request->front = pattern(10, 1);
    request->middle = pattern(20, 2);
    request->data = pattern(70000, 3);
    ASSERT_TRUE(connection->send_message(std::move(request)));
  }

  const MessagePtr copy = inbox.take();
  EXPECT_EQ(copy->type, 0x7001);
  EXPECT_EQ(copy->tid, 0x7002U);
  EXPECT_EQ(copy->version, 9);
  EXPECT_TRUE(copy->front == pattern(10, 1));
  EXPECT_TRUE(copy->middle == pattern(20, 2));
  EXPECT_TRUE(copy->data == pattern(70000, 3));

  const MessagePtr empty = inbox.take();
  EXPECT_EQ(empty->type, 0x7002);
  EXPECT_EQ(empty->tid, 0x7003U);
  EXPECT_EQ(empty->size(), 0U);
}

TEST(Serve, DropsNoReplyWhenItsSendQueueIsFull) {
  for (const char* policy : {"stateless_server", "stateful_server"}) {
    for (const Words& dispatch : {Words{}, Words{"--queued"}}) {
      const Server server(Words{"--policy", policy, "--ms_send_queue_bytes=1"} + dispatch);
      const Finished bench = run(client_command(
          "bench", server.address,
          {"--policy", "lossless_client", "--verify", "--size", "100", "--count", "150"}));
      EXPECT_EQ(bench.status, 0) << policy << " " << dispatch.size() << " " << bench;
    }
  }
}

}  // namespace
}  // namespace msgr::test
