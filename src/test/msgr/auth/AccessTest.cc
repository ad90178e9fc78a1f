// Who gets in, and whom a session belongs to.

#include <filesystem>

#include "msg/auth/Methods.h"
#include "test/msgr/auth/KeyedCluster.h"
#include "test/msgr/auth/RawPeer.h"

namespace msgr::test {
namespace {

using Entry = KeyedCluster;
using Ownership = KeyedCluster;

TEST_F(Entry, AKeyringMeansNamesAndSecureMode) {
  Pair pair(daemon("osd.0"), client("client.alice"));
  EXPECT_EQ(pair.accepted->info().authenticated_name, "client.alice");
  EXPECT_EQ(pair.dialled->info().authenticated_name, "osd.0");
  EXPECT_TRUE(pair.accepted->info().secure);
  EXPECT_TRUE(pair.dialled->info().secure);
  for (const size_t size : {0, 1, 47, 4096, 70001, 1 << 20}) {
    send(pair.dialled, numbered(size, size, kEcho));
    pair.client.receive_range(size, size + 1, size);
  }
}

TEST_F(Entry, CrcModeNeedsBothEndsToAllowIt) {
  const Node strict(daemon("osd.0"));
  const Node lenient(daemon("osd.1", "ms_service_mode=secure,crc"));
  Node alice(client("client.alice", "ms_client_mode=crc"));
  EXPECT_TRUE(mentions(refusal_of(alice, strict), "in modes [secure]"));
  const ConnectionInfo info = alice.round_trip(alice.connect_to(lenient))->info();
  EXPECT_FALSE(info.secure);
  EXPECT_EQ(info.authenticated_name, "osd.1");
}

TEST_F(Entry, AWrongKeyAndAnUnknownNameFailAndSaySo) {
  const Node server(daemon("osd.0"));
  const std::string strange =
      "keyring=" + files_.generate("strange", {"client.alice", "client.zed"});
  for (const char* name : {"client.alice", "client.zed"}) {
    Node stranger(
        {.policy = Policy::lossless_client(), .options = strange, .messenger = options_for(name)});
    const Error reason = refusal_of(stranger, server);
    EXPECT_EQ(reason.code(), Errc::permission_denied);
    EXPECT_TRUE(mentions(reason, "key is wrong"));
  }
  EXPECT_TRUE(mentions(server.log(), "wrong key for client.alice"));
  EXPECT_TRUE(mentions(server.log(), "no key for client.zed"));
  EXPECT_EQ(server.history(), std::vector<Event>());
}

TEST_F(Entry, AStrangerCannotTellWhichNamesExist) {
  const Node server(daemon("osd.0"));
  const Words names = {"client.alice", "client.zed"};
  const std::string strange = files_.generate("strange", names);
  BareStack bare_stack;
  const auto answer_to = [&](const std::string& name) {
    const auto registry = *AuthRegistry::create(options_for(name, "keyring=" + strange), Logger());
    const auto exchange =
        registry->for_dialling(EntityType::osd).methods.at(0)->dial({.own_name = name});
    BareSocket& bare = bare_stack.dial(server.address().socket);
    bare.write(opening_bytes() +
               frame_bytes(protocol::AuthRequest{
                   kAuthPsk, {ConnectionMode::secure}, step_now(*exchange, "").payload}));
    const std::string refusal = frame_bytes(
        protocol::AuthBadMethod{kAuthPsk, -EACCES, {kAuthPsk}, {ConnectionMode::secure}});
    await([&] { return bare.received().ends_with(refusal); });
    return bare.received().size();
  };
  EXPECT_EQ(answer_to(names[0]), answer_to(names[1]));
}

TEST_F(Entry, NoneIsRefusedUnlessItIsAllowedByName) {
  const Node strict(daemon("osd.0"));
  const Node open(daemon("osd.1", "auth_service_required=psk,none"));
  Node keyless;
  EXPECT_TRUE(mentions(refusal_of(keyless, strict), "does not accept method none"));
  EXPECT_TRUE(mentions(keyless.await(Event::reset).reason, "[psk]"));
  EXPECT_EQ(strict.history(), std::vector<Event>());
  keyless.round_trip(keyless.connect_to(open));
  EXPECT_EQ(open.await(Event::accept).connection->info().authenticated_name, "");
}

TEST_F(Entry, AClientWithAKeyShunsAServerWithout) {
  const Node keyless(osd());
  Node alice(client("client.alice"));
  EXPECT_EQ(refusal_of(alice, keyless).code(), Errc::permission_denied);
  EXPECT_EQ(keyless.history(), std::vector<Event>());
}

TEST_F(Entry, AWrongKeyDoesNotSlipThroughAsNone) {
  const Node open(daemon("osd.0", "auth_service_required=psk,none"));
  Node alice(client("client.alice", "auth_client_required=psk,none keyring=" +
                                        files_.generate("strange", {"client.alice"})));
  const ConnectionRef connection = alice.connect_to(open);
  await([&] { return connection->state() != ConnectionState::connecting; });
  EXPECT_TRUE(mentions(connection->last_error(), "key is wrong"));
}

TEST_F(Entry, KeysComeAndGoWithoutARestart) {
  const Node server(daemon("osd.0"));
  files_.generate("all", {"client.bob"});
  Node bob(client("client.bob"));
  const ConnectionRef first = bob.round_trip(bob.connect_to(server));

  std::filesystem::rename(files_.copy(all_keys_, "fewer", {"osd.0"}), all_keys_);
  bob.round_trip(first)->mark_down();
  EXPECT_EQ(refusal_of(bob, server).code(), Errc::permission_denied);
}

TEST_F(Entry, ADispatcherCanRefuseANameBeforeAnyMessage) {
  Node server(daemon("osd.0"));
  server.set_hooks({.authorize = [](const ConnectionInfo& peer) {
    return peer.authenticated_name == "client.alice" ? Error()
                                                     : Error(Errc::permission_denied, "not you");
  }});
  Node eve(client("client.eve"));
  EXPECT_TRUE(mentions(refusal_of(eve, server), "not you"));
  server.settle();
  EXPECT_EQ(server.history(), std::vector<Event>());
  Node alice(client("client.alice"));
  alice.round_trip(alice.connect_to(server));
}

TEST_F(Entry, ADiallerCanRefuseANameBeforeItSendsAnything) {
  const Node server(daemon("osd.0"));
  const Recorder<Outcome> outcome;
  const Tally queued;
  Node alice(client("client.alice"));
  alice.set_hooks({.event = [queued](const Record& record) {
    queued.await();
    if (record.event == Event::fast_connect &&
        record.connection->info().authenticated_name != "osd.1") {
      record.connection->mark_down();
    }
  }});
  send(alice.connect_to(server), numbered(1), {.on_outcome = outcome});
  queued();
  EXPECT_EQ(outcome.first(), Outcome::not_sent);
  server.await(Event::reset);
  EXPECT_EQ(server.unread(), 0U);
}

TEST_F(Ownership, AnotherKeyCannotResumeResetOrDisplaceASession) {
  for (const bool in_standby : {false, true}) {
    Node server(daemon("osd.0", "", Policy::stateful_server()));
    const MessengerOptions alice = options_for("client.alice", own_key("client.alice"));
    const Address address = client_address(7);
    BareStack bare_stack;
    RawPeer owner(bare_stack, server.address(), alice);
    const uint64_t cookie = owner.join(ident_for(address, server.address(), 42)).identity.cookie;
    const ConnectionRef session = server.await(Event::accept).connection;
    const SessionId session_id = session->session();
    if (in_standby) {
      owner.bare().close();
      await_state(session, ConnectionState::standby);
    }

    const protocol::Reconnect resume{{address}, 42, cookie, 100, 100, 0};
    protocol::ClientIdent hidden = ident_for(client_address(8), server.address(), 43);
    hidden.addresses.push_back(address);
    for (const char* name : {"client.eve", "osd.1"}) {
      const auto ask = [&](const auto& request) {
        return RawPeer(bare_stack, server.address(), options_for(name, own_key(name)))
            .ask(request)
            .code();
      };
      server->set_policy(EntityType::osd, Policy::stateless_registered_server());
      EXPECT_EQ(ask(resume), Errc::permission_denied);
      EXPECT_EQ(ask(ident_for(address, server.address(), 42)), Errc::permission_denied);
      EXPECT_EQ(ask(ident_for(address, server.address(), 43)), Errc::permission_denied);
      EXPECT_EQ(ask(hidden), Errc::permission_denied);
    }
    server.settle();
    EXPECT_EQ(server.history(), (std::vector{Event::fast_accept, Event::accept}));
    EXPECT_EQ(owner.bare().closed(), in_standby);

    RawPeer again(bare_stack, server.address(), alice);
    EXPECT_FALSE(again.ask(resume));
    again.send_message(1, kQueued);
    const MessagePtr message = server.receive();
    EXPECT_EQ(message->connection(), session);
    EXPECT_EQ(message->session(), session_id);
  }
}

TEST_F(Ownership, EitherPeerMayRedialTheirSession) {
  NodeOptions options = daemon("osd.0", "", Policy::lossless_peer());
  options.cable = true;
  Node first(options);
  Node second(daemon("osd.1", "", Policy::lossless_peer()));
  const ConnectionRef out = first.round_trip(first.connect_to(second));
  const ConnectionRef back = second.await(Event::accept).connection;
  await([&] { return back->stats().send_queue_bytes == 0; });
  first.cable().cut();
  await_state(back, ConnectionState::standby);
  second.round_trip(back);
  EXPECT_EQ(first.await(Event::accept).connection, out);
  EXPECT_EQ(first.count(Event::remote_reset) + second.count(Event::remote_reset), 0U);
}

TEST_F(Ownership, AClientThatClaimsADaemonsAddressDoesNotGetItsMessages) {
  Node sender(daemon("osd.0", "", Policy::lossless_peer()));
  Node receiver(daemon("osd.1", "", Policy::lossless_peer()));
  BareStack bare_stack;
  RawPeer eve(bare_stack, sender.address(), options_for("client.eve", own_key("client.eve")));
  eve.join(ident_for(receiver.address(), sender.address(), 1));

  const ConnectionRef connection = sender.connect_to(receiver);
  ASSERT_NE(connection, sender.await(Event::accept).connection);
  EXPECT_EQ(sender.round_trip(connection)->info().authenticated_name, "osd.1");
}

TEST_F(Ownership, AClientCannotEndADialToADaemonThatIsNotUpYet) {
  Node sender(daemon("osd.0", "", Policy::lossless_peer()));
  NodeOptions later = daemon("osd.1", "", Policy::lossless_peer());
  later.start = Start::manually;
  Node receiver(later);
  must(receiver->bind(any_port()));
  send(sender.connect_to(receiver), numbered(1));

  BareStack bare_stack;
  RawPeer eve(bare_stack, sender.address(), options_for("client.eve", own_key("client.eve")));
  ASSERT_EQ(eve.ask(ident_for(receiver.address(), sender.address(), 1)).code(), Errc::wrong_peer);
  must(receiver->start());
  receiver.receive_range(1, 2);
}

}  // namespace
}  // namespace msgr::test
