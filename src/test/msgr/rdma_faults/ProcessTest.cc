// Forking and dropping privileges, as daemons do.
#include <unistd.h>

#include <filesystem>

#include "test/msgr/rdma_faults/RdmaTest.h"

namespace msgr::test {
namespace {

using RdmaProcess = RdmaTest;

auto thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST_F(RdmaProcess, MayForkAndDropPrivilegesBetweenCreatingAndBinding) {
  const auto threads = thread_count();
  const uint64_t objects = gauges::objects();
  NodeOptions options = lossy_server();
  options.start = Start::manually;
  Node server(options);
  EXPECT_LE(thread_count(), threads);
  EXPECT_EQ(gauges::objects(), objects);

  EXPECT_TRUE(holds_in_child([&] {
    constexpr uid_t kNobody = 65534;
    if (getuid() == 0 && setuid(kNobody) != 0) {
      return false;
    }
    must(server->bind(any_port()));
    must(server->start());
    Node client;
    const ConnectionRef connection = dial(client, server);
    echo_all_sizes(client, connection);
    // TSan fails the child if wait() leaves a thread that has ended already unjoined.
    server->shutdown();
    await([&] { return server->stopped(); });
    server->wait();
    return true;
  }));
}

TEST_F(RdmaProcess, AChildForkedAfterStartGetsAnErrorAndLeavesTheParentWhole) {
  Node server(lossy_server());
  Node client;
  const ConnectionRef connection = dial(client, server);
  echo_all_sizes(client, connection);
  // A busy thread might hold a lock of a sanitizer, which the child would wait on for ever.
  await_still([&] { return server.counters().messages_sent; });

  EXPECT_TRUE(holds_in_child(
      [&] { return connection->send_message(numbered(0)).error.code() == Errc::forked; }));
  Load(client, {connection}).advance(50);
  EXPECT_EQ(connection->stats().counters.faults, 0U);
}

}  // namespace
}  // namespace msgr::test
