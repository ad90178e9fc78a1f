#include "msg/Future.h"
#include "msg/rpc/Rpc.h"
#include "test/msgr/ceph/CephMonitor.h"
#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

struct Greeting : NoBody {
  static constexpr uint16_t kType = 0x7000;
};

// Ceph drops a connection on which a message of an unknown type arrives.
TEST(CallsToCeph, FailClearlyAndLeaveTheConnectionWhole) {
  const CephMonitor monitor;
  Rpc rpc;
  const std::unique_ptr<Messenger> messenger = *Messenger::create({.config = test_config()});
  messenger->add_dispatcher_head(rpc);
  messenger->start().check();
  const ConnectionRef connection = messenger->connect_to(EntityType::mon, monitor.address());
  const Channel channel = rpc.channel(connection, {.timeout = kPatience});

  const Error error = channel.call<NoBody>(Greeting{}, as_future).get().error();
  EXPECT_EQ(error.code(), Errc::not_supported);
  EXPECT_EQ(error.ran(), Error::Ran::no);
  EXPECT_EQ(channel.open_stream(Greeting{}).close(as_future).get().code(), Errc::not_supported);

  const TimePoint before = connection->last_keepalive_ack();
  connection->send_keepalive();
  ASSERT_TRUE(eventually([&] { return connection->last_keepalive_ack() != before; }));
  EXPECT_EQ(connection->stats().counters.messages_sent, 0U);
  EXPECT_EQ(connection->stats().counters.faults, 0U);
}

}  // namespace
}  // namespace msgr::test
