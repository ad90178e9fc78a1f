// An application's own say in who connects: its AuthMethod and ms_authorize().

#include <gtest/gtest.h>

#include "msg/auth/Auth.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

/// The dialler gives its name, is asked for the password, and gives it. In clear: it is a toy.
class Password final : public AuthMethod {
 public:
  /// Decides when and where a verdict is delivered.
  using Courier = std::function<void(Task)>;

  explicit Password(
      std::string word, Courier courier = [](Task deliver) { deliver(); })
      : word_(std::move(word)), courier_(std::move(courier)) {}

  uint32_t id() const override { return 0x7077; }
  std::string name() const override { return "password"; }
  bool supports_secure_mode() const override { return false; }
  std::unique_ptr<AuthExchange> dial(const AuthContext& context) override {
    return std::make_unique<Claim>(*this, context.own_name);
  }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override {
    return std::make_unique<Check>(*this);
  }

 private:
  struct Claim final : AuthExchange {
    Claim(const Password& owner, std::string own_name) : method(owner), name(std::move(own_name)) {}
    void step(Bytes payload, bool peer_done, Reply reply) override {
      if (peer_done) {
        method.courier_([reply = std::move(reply)] { reply({.done = true}); });
      } else {
        reply({.payload = payload.empty() ? name : method.word_});
      }
    }
    const Password& method;
    std::string name;
  };

  struct Check final : AuthExchange {
    explicit Check(const Password& owner) : method(owner) {}
    void step(Bytes payload, bool /*peer_done*/, Reply reply) override {
      if (name.empty()) {
        name = as_text(payload);
        reply({.payload = "password?"});
        return;
      }
      AuthStep verdict{.done = true, .peer_name = name};
      if (as_text(payload) != method.word_) {
        verdict.error = {Errc::permission_denied, "wrong password"};
      }
      method.courier_([reply = std::move(reply), verdict] { reply(verdict); });
    }
    const Password& method;
    std::string name;
  };

  std::string word_;
  Courier courier_;
};

/// Leaves its verdicts for the test to deliver.
std::shared_ptr<Password> slow_password(const Recorder<std::shared_ptr<Task>>& verdicts) {
  return std::make_shared<Password>(
      "sesame", [verdicts](Task deliver) { verdicts(std::make_shared<Task>(std::move(deliver))); });
}

NodeOptions authenticating(std::shared_ptr<AuthMethod> method, Policy policy = {}) {
  return {.policy = policy,
          .messenger = {.auth_name = "client.alice", .auth_methods = {std::move(method)}}};
}

TEST(Authentication, AnApplicationsMethodProvesTheNameOnEverySocket) {
  const auto method = std::make_shared<Password>("sesame");
  NodeOptions client = authenticating(method, Policy::lossless_client());
  client.cable = true;
  Pair pair(osd(authenticating(method, Policy::stateful_server())), client);
  EXPECT_EQ(pair.accepted->info().authenticated_name, "client.alice");
  EXPECT_FALSE(pair.accepted->info().secure);

  const Recorder<std::string> names;
  pair.server.set_hooks({.authorize = [names](const ConnectionInfo& peer) {
    names(peer.authenticated_name);
    return Error();
  }});
  pair.client.cable().cut();
  EXPECT_EQ(names.first(), "client.alice");
  pair.client.round_trip(pair.dialled);
}

TEST(Authentication, AWrongSecretOrNoCommonMethodIsDenied) {
  Node server(osd(authenticating(std::make_shared<Password>("sesame"))));
  for (const NodeOptions& options :
       {authenticating(std::make_shared<Password>("guess")), NodeOptions{}}) {
    Node client(options);
    client.connect_to(server);
    EXPECT_EQ(client.await(Event::reset).reason.code(), Errc::permission_denied);
  }
  server.stop();
  EXPECT_TRUE(server.history().empty());
  EXPECT_TRUE(server.logged("wrong password")) << server.log();
}

TEST(Authentication, AVerdictMayComeLaterFromAnyThreadEvenAfterTheMessengerHasGone) {
  const Recorder<std::shared_ptr<Task>> verdicts;
  {
    Node server(osd(authenticating(slow_password(verdicts))));
    Node client(authenticating(std::make_shared<Password>("sesame")));
    const ConnectionRef first = client.connect_to(server, {.anonymous = true});
    verdicts.await(1);
    const ConnectionRef second = client.connect_to(server, {.anonymous = true});
    (*verdicts.await(2).back())();
    client.round_trip(second);
    EXPECT_EQ(first->state(), ConnectionState::connecting);
  }
  (*verdicts.first())();
}

TEST(Authentication, ADialThatIsMarkedDownAsItFinishesDoesNotDisplaceItsSuccessor) {
  Node server(osd(
      authenticating(std::make_shared<Password>("sesame"), Policy::stateless_registered_server())));
  const Recorder<std::shared_ptr<Task>> verdicts;
  Node client(authenticating(slow_password(verdicts)));
  const ConnectionRef abandoned = client.connect_to(server);
  const std::shared_ptr<Task> finish = verdicts.first();
  // Both run in one turn, which then ends with the ident, before the worker sees its mail again.
  const Gate late_worker;
  abandoned->post([&] {
    (*finish)();
    abandoned->post(late_worker.barrier());
  });
  late_worker.await_arrival();
  abandoned->mark_down();

  const ConnectionRef successor = client.connect_to(server);
  (*verdicts.await(2).back())();
  client.round_trip(successor);
  late_worker.open();
  await([&] { return server->stats().handshakes == 0; });
  server.settle();
  EXPECT_EQ(server.count(Event::fast_accept), 1U);
  client.round_trip(successor);
}

TEST(Authorization, ARefusedPeerGetsNoConnectionAndLeavesTheExistingOneAlone) {
  Pair pair(osd({Policy::stateless_registered_server()}), osd({}, 5));
  const Recorder<ConnectionInfo> asked;
  pair.server.set_hooks({.authorize = [asked](const ConnectionInfo& peer) {
    asked(peer);
    return Error(Errc::permission_denied, "blocklisted");
  }});
  Node impostor(osd({.public_addresses = pair.client->addresses()}, 5));
  impostor.connect_to(pair.server);
  const Error reason = impostor.await(Event::reset).reason;
  EXPECT_EQ(reason.code(), Errc::permission_denied);
  EXPECT_TRUE(mentions(reason, "blocklisted"));
  EXPECT_EQ(asked.first().peer_name.to_string(), "osd.5");
  EXPECT_EQ(asked.first().peer_addresses, pair.client->addresses());
  EXPECT_EQ(asked.first().authenticated_name, "");

  pair.client.round_trip(pair.dialled);
  EXPECT_EQ(pair.server->connections(), std::vector{pair.accepted});
  EXPECT_EQ(pair.server.count(Event::fast_accept), 1U);
}

}  // namespace
}  // namespace msgr::test
