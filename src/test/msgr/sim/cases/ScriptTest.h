#pragma once

#include "test/msgr/sim/cases/Script.h"
#include "test/msgr/sim/cases/SimTest.h"

namespace msgr::sim {

/// One real node against a script.
class ScriptTest : public SimTest {
 protected:
  /// The nonce outranks the rest of an address, so it says who wins a race.
  enum class ScriptAddress : uint32_t { lower = 1, higher = 3 };

  void start(const Policy& policy, ScriptAddress address = ScriptAddress::higher) {
    node = &cluster.add({.policy = policy, .nonce = 2, .workers = 3});
    script.emplace(cluster, *node, static_cast<uint32_t>(address));
  }

  /// The script dials and says who it is.
  ScriptSocket introduce(const Ident& ident = {}) {
    ScriptSocket socket = script->dial().greet();
    socket.send_ident(ident);
    return socket;
  }

  /// A session that the script dialled, over which it has sent message 1.
  ScriptSocket dial_session() {
    ScriptSocket socket = introduce();
    session = {Ident().cookie, ident_in(socket.expect(Tag::server_ident)).cookie};
    socket.send_message(1);
    simulation.run_for(100ms);
    connection = node->connections().at(0);
    return socket;
  }

  /// The node dials with one message queued, and awaits the answer to its ident.
  ScriptSocket take_dial() {
    connection = node->connect_to_script(script->address());
    first = node->send(connection);
    ScriptSocket socket = script->accept().greet();
    session = {ident_in(socket.expect(Tag::client_ident)).cookie, Ident().cookie};
    return socket;
  }

  /// A session that the node dialled. Each end has received one message; the node's is
  /// unacknowledged.
  ScriptSocket accept_session() {
    ScriptSocket socket = take_dial();
    socket.send_ident();
    socket.expect(Tag::message);
    socket.send_message(1);
    simulation.run_for(100ms);
    return socket;
  }

  /// Cuts that session, and takes the node's redial as far as its RECONNECT.
  ScriptSocket take_redial() {
    accept_session().endpoint().cut();
    ScriptSocket socket = script->accept().greet();
    offered = Resumption::from(socket.expect(Tag::reconnect));
    return socket;
  }

  /// The script dials and asks to resume.
  ScriptSocket resume(const Resumption& resumption) {
    ScriptSocket socket = script->dial().greet();
    socket.send_reconnect(resumption);
    return socket;
  }

  /// What the node has seen once it has had time to.
  const SimNode::Seen& seen() {
    simulation.run_for(100ms);
    return node->seen();
  }

  SimNode* node = nullptr;
  std::optional<Script> script;
  Resumption session;
  Resumption offered;
  MessageId first = 0;
  ConnectionRef connection;

 private:
  void TearDown() override {
    connection.reset();
    SimTest::TearDown();
  }
};

}  // namespace msgr::sim
