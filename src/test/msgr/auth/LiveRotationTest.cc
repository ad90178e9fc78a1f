// Keys are rotated under messengers that run, each with a keyring file of its own.

#include <array>
#include <atomic>

#include "msg/auth/Keyring.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"
#include "test/msgr/auth/KeyedCluster.h"

namespace msgr::test {
namespace {

using LiveRotation = KeyedCluster;

/// Method psk, which runs `interlude` between making a request and sending it.
class PskWithInterlude final : public AuthMethod {
 public:
  PskWithInterlude(const std::string& keyring, std::function<void()> interlude)
      : psk_(*make_psk_method(*KeyringFile::open(keyring, Logger()))),
        interlude_(std::move(interlude)) {}

  uint32_t id() const override { return kAuthPsk; }
  std::string name() const override { return "psk"; }
  bool supports_secure_mode() const override { return true; }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override { return nullptr; }
  std::unique_ptr<AuthExchange> dial(const AuthContext& context) override {
    auto exchange = std::make_unique<Exchange>();
    exchange->inner = psk_->dial(context);
    exchange->interlude = interlude_;
    return exchange;
  }

 private:
  struct Exchange final : RetriableExchange {
    void step(Bytes payload, bool /*peer_done*/, Reply reply) override {
      AuthStep request = step_now(*inner, as_text(payload));
      interlude();
      reply(std::move(request));
    }
    std::unique_ptr<AuthExchange> retry(Error refusal) const override {
      return dynamic_cast<const RetriableExchange&>(*inner).retry(std::move(refusal));
    }

    std::unique_ptr<AuthExchange> inner;
    std::function<void()> interlude;
  };

  std::shared_ptr<AuthMethod> psk_;
  std::function<void()> interlude_;
};

TEST_F(LiveRotation, KeyringsThatShareAKeyAdmitEachOtherAndARetiredKeyIsRefused) {
  Words stages;
  const auto keep_stage = [&] { stages.push_back(*export_key(all_keys_, "client.alice")); };
  keep_stage();
  for (const auto step : {add_pending_key, switch_to_pending_key, retire_old_key}) {
    must(step(all_keys_, "client.alice").error());
    keep_stage();
  }
  const Node server(daemon("osd.0", "keyring=" + files_.write("server", stages[0])));
  for (size_t accepting = 0; accepting < stages.size(); ++accepting) {
    files_.write("server", stages[accepting]);
    for (size_t dialling = 0; dialling < stages.size(); ++dialling) {
      SCOPED_TRACE(testing::Message() << "step " << dialling << " dials step " << accepting);
      Node alice(client("client.alice", "keyring=" + files_.write("alice", stages[dialling])));
      if ((accepting == 0 && dialling == 3) || (accepting == 3 && dialling == 0)) {
        EXPECT_EQ(refusal_of(alice, server).code(), Errc::permission_denied);
      } else {
        alice.round_trip(alice.connect_to(server));
      }
    }
  }
}

TEST_F(LiveRotation, ARequestWhoseKeyIsRetiredOnItsWayIsMadeAgain) {
  const std::string own_keys = files_.copy(all_keys_, "alice", {"client.alice"});
  const Node server(daemon("osd.0", "", Policy::stateful_server()));
  NodeOptions options = client("client.alice", "", Policy::lossless_client());
  options.messenger.auth_methods = {std::make_shared<PskWithInterlude>(own_keys, [&] {
    for (const auto step : {add_pending_key, switch_to_pending_key, retire_old_key}) {
      must(step(all_keys_, "client.alice").error());
    }
    files_.copy(all_keys_, "alice", {"client.alice"});
  })};
  Node alice(options);
  alice.round_trip(alice.connect_to(server));
  EXPECT_TRUE(server.logged("wrong key"));
  EXPECT_EQ(alice.counters().faults, 0U);
}

TEST_F(LiveRotation, ALoadedClusterWithBreakingSocketsLosesNothingAndResetsNoSession) {
  constexpr size_t kDaemons = 3;
  constexpr size_t kBytes = 3000;
  constexpr uint64_t kBurst = 20;
  const Words names = {"osd.0", "osd.1", "osd.2"};
  // A message's number holds its sender, and counts that sender's messages to the receiver.
  std::array<std::array<std::atomic<uint64_t>, kDaemons>, kDaemons> received{};
  Words keyrings;
  std::deque<Node> nodes;
  for (size_t own = 0; own < kDaemons; ++own) {
    keyrings.push_back(files_.copy(all_keys_, names[own], names));
    NodeOptions options =
        daemon(names[own], "ms_inject_socket_failures=200 keyring=" + keyrings[own],
               Policy::lossless_peer());
    options.cable = true;
    nodes.emplace_back(options).set_hooks({.message = [&received, own](MessagePtr& message) {
      const uint64_t number = message->tid;
      EXPECT_EQ(number / kDaemons, received[own][number % kDaemons]++);
      EXPECT_EQ(message->data, numbered(number, kBytes)->data);
      message.reset();
    }});
  }

  uint64_t sent = 0;
  const auto each_pair = [&](const auto& visit) {
    for (size_t from = 0; from < kDaemons; ++from) {
      visit(from, (from + 1) % kDaemons);
      visit(from, (from + 2) % kDaemons);
    }
  };
  const auto send_burst = [&] {
    each_pair([&](size_t from, size_t to) {
      for (uint64_t count = sent; count < sent + kBurst; ++count) {
        send(nodes[from].connect_to(nodes[to]), numbered(count * kDaemons + from, kBytes));
      }
    });
    sent += kBurst;
  };
  const auto resets = [&] {
    size_t count = 0;
    for (const Node& node : nodes) {
      count += node.count(Event::reset) + node.count(Event::remote_reset);
    }
    return count;
  };
  // The edit races with messages and redials, and then every pair shakes hands with its outcome.
  const auto under_load = [&](size_t host, const auto& edit) {
    send_burst();
    nodes[host].cable().cut();
    for (const std::string& name : names) {
      must(edit(keyrings[host], name).error());
    }
    for (const Node& node : nodes) {
      node.cable().cut();
    }
    send_burst();
    each_pair([&](size_t from, size_t to) {
      await([&] { return received[to][from] == sent || resets() > 0; });
    });
  };

  under_load(1, add_pending_key);
  for (const size_t host : {2U, 0U}) {
    under_load(host, [&](const std::string& path, const std::string& name) {
      return import_pending_key(path, name, keyrings[1]);
    });
  }
  for (const size_t host : {2U, 0U, 1U}) {
    under_load(host, switch_to_pending_key);
  }
  for (const size_t host : {0U, 1U, 2U}) {
    under_load(host, retire_old_key);
  }

  EXPECT_EQ(resets(), 0U);
  for (size_t host = 0; host < kDaemons; ++host) {
    EXPECT_FALSE(nodes[host].logged("wrong key")) << nodes[host].log();
    EXPECT_GE(nodes[host].counters().faults, 9U);
    Node stale(daemon(names[(host + 1) % kDaemons], "", Policy::lossless_peer()));
    EXPECT_TRUE(mentions(refusal_of(stale, nodes[host]), "the key is wrong"));
  }
}

}  // namespace
}  // namespace msgr::test
