// Against Ceph's own programs.

#include "msg/auth/Keyring.h"
#include "test/msgr/auth/KeyedCluster.h"
#include "test/msgr/ceph/CephMonitor.h"

namespace msgr::test {
namespace {

constexpr uint16_t kCephPing = 2;

class PingAnswers final : public Dispatcher {
 public:
  bool ms_dispatch(MessagePtr& message) override {
    fronts(message->front.to_string());
    return true;
  }
  Recorder<std::string> fronts;
};

NodeOptions ceph_client(const std::string& name, const std::string& options) {
  return {.options = options, .start = Start::manually, .messenger = options_for(name)};
}

/// A new monitor hangs up on every client until it has ids to give out.
void await_admission(const CephMonitor& monitor) {
  const Node node(ceph_client("client.test", "keyring=" + monitor.keyring_path()));
  must(node->start());
  await_state(node->connect_to(EntityType::mon, monitor.address()), ConnectionState::ready);
}

TEST(RealMonitor, AnswersAPingUnderCephxInBothModes) {
  const CephMonitor monitor({.cephx = true});
  await_admission(monitor);
  for (const bool secure : {true, false}) {
    PingAnswers answers;
    const Node node(ceph_client("client.test", "keyring=" + monitor.keyring_path() +
                                                   (secure ? "" : " ms_mon_client_mode=crc")));
    node->add_dispatcher_tail(answers);
    must(node->start());
    const ConnectionRef connection = node->connect_to(EntityType::mon, monitor.address());
    send(connection, make_message(kCephPing));
    await([&] { return connection->state() != ConnectionState::connecting; });
    must(connection->last_error());
    EXPECT_TRUE(mentions(answers.fronts.first(), CephMonitor::kFsid));
    EXPECT_EQ(connection->info().secure, secure);
    EXPECT_EQ(connection->info().authenticated_name, "mon.");
  }
}

TEST(RealMonitor, RefusesAWrongKeyAndAnUnknownNameAtTheFirstDial) {
  const CephMonitor monitor({.cephx = true});
  await_admission(monitor);
  const Keyrings files;
  const std::string keyring = files.generate("strange", {"client.test", "client.zed"});
  for (const char* name : {"client.test", "client.zed"}) {
    const Node node(ceph_client(name, "keyring=" + keyring));
    must(node->start());
    node->connect_to(EntityType::mon, monitor.address());
    const Error reason = node.await(Event::reset).reason;
    EXPECT_EQ(reason.code(), Errc::permission_denied);
    EXPECT_TRUE(mentions(reason, "cephx: the key is wrong"));
    EXPECT_EQ(node.counters().faults, 1U);
  }
}

TEST(RealMonitor, CephsToolReadsOurKeys) {
  const Keyrings files;
  const std::string keyring = files.generate("k", {"osd.1", "client.a"});
  const Finished printed = run({"ceph-authtool", keyring, "--print-key", "--name", "client.a"});
  EXPECT_EQ("[client.a]\n\tkey = " + printed.out, *export_key(keyring, "client.a")) << printed;
}

TEST(RealMonitor, CephsToolReadsAKeyringAfterARotation) {
  const Keyrings files;
  const std::string keyring = files.path("k");
  ASSERT_EQ(
      run({"ceph-authtool", keyring, "-C", "-g", "-n", "osd.1", "--cap", "mon", "allow r"}).status,
      0);
  const std::string before = read_file(keyring);
  must(add_pending_key(keyring, "osd.1").error());
  must(switch_to_pending_key(keyring, "osd.1").error());
  must(retire_old_key(keyring, "osd.1").error());
  const Finished listed = run({"ceph-authtool", keyring, "--list"});
  EXPECT_EQ(listed.out, *export_key(keyring, "osd.1") + "\tcaps mon = \"allow r\"\n") << listed;
  EXPECT_NE(listed.out, before);
}

TEST(RealMonitor, IsNotDialledWithAKeyThatIsStillPending) {
  const CephMonitor monitor({.cephx = true});
  const Keyrings files;
  const std::string keyring = files.copy(monitor.keyring_path(), "k", {"client.test"});
  must(add_pending_key(keyring, "client.test").error());
  const Node node(ceph_client("client.test", "keyring=" + keyring));
  must(node->start());
  await_state(node->connect_to(EntityType::mon, monitor.address()), ConnectionState::ready);
}

}  // namespace
}  // namespace msgr::test
