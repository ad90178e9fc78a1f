#pragma once

#include <atomic>

#include "msg/ceph/MonitorClient.h"
#include "test/msgr/cluster/Authority.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {

/// A monitor that starts at once, also in a guest, and does what a test says. It is on TCP whatever
/// the stack under test. It answers a command with the command's input as the output, and its JSON
/// as the text; but it refuses `forbidden`, and ignores all while `ignores_commands` is set.
class FakeMonitor {
 public:
  static constexpr std::array<uint8_t, 16> kFsid = {1, 2, 3, 4, 5, 6, 7, 8, 9};

  explicit FakeMonitor(Authority& authority, const Address& address = any_port(),
                       uint64_t features_required = 0);

  Node& node() { return node_; }
  Address address() const { return node_.address(); }
  /// Sends a new map, which has these monitors, to all clients.
  void publish(const AddressList& monitors);

  std::atomic<bool> ignores_commands = false;
  std::atomic<bool> ignores_renewals = false;
  Recorder<std::string> commands;

 private:
  class Method;

  void answer(const Message& request);
  MessagePtr answer_auth(const Message& request, Decoder& in);
  MessagePtr map_message();

  Authority& authority_;
  std::mutex mutex_;
  std::map<std::string, Authority::Session> sessions_;  // By the name that the messenger is told.
  AddressList monitors_;
  uint32_t epoch_ = 1;
  Node node_;
};

/// A member of the cluster, with its own key alone. A daemon listens.
NodeOptions member(const Authority& authority, const std::string& name, const std::string& mon_host,
                   const std::string& options = {}, const std::optional<Policy>& policy = {});

/// Returns once `node` has a session with a monitor.
MonitorStatus logged_in(const Node& node);
MonitorReply run_command(const Node& node, const std::string& json, Duration timeout = kPatience);

}  // namespace msgr::test
