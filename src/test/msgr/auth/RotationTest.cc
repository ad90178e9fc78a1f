// A daemon returns at its address under a new name.

#include <filesystem>
#include <optional>

#include "test/msgr/auth/KeyedCluster.h"

namespace msgr::test {
namespace {

class Rotation : public KeyedCluster {
 protected:
  Rotation() { files_.generate("all", {"osd.1-new"}); }

  NodeOptions osd1_as(const std::string& name, const Policy& policy) const {
    NodeOptions options = daemon("osd.1", "", policy);
    options.address = address_;
    options.messenger.auth_name = name;
    return options;
  }

  void remove_the_old_key() const {
    std::filesystem::rename(files_.copy(all_keys_, "fewer", {"osd.0", "osd.1-new", "client.alice"}),
                            all_keys_);
  }

  const Address address_ = unused_address();
};

TEST_F(Rotation, TheOldNamesSessionMakesWayOnceItsKeyIsGone) {
  const Policy policy = Policy::lossless_peer();
  const Node peer(daemon("osd.0", "", policy));
  std::optional<Node> osd1(osd1_as("osd.1", policy));
  osd1->round_trip(osd1->connect_to(peer));
  // With its reply unacknowledged the peer would redial, and might find the new name first.
  const ConnectionRef session = peer.await(Event::accept).connection;
  await([&] { return session->stats().send_queue_bytes == 0; });
  osd1.emplace(osd1_as("osd.1-new", policy));
  EXPECT_EQ(refusal_of(*osd1, peer).code(), Errc::permission_denied);

  remove_the_old_key();
  osd1->round_trip(osd1->connect_to(peer));
  const Record reset = peer.await(Event::reset);
  EXPECT_EQ(reset.reason.code(), Errc::replaced);
  EXPECT_EQ(reset.connection->info().authenticated_name, "osd.1");
}

TEST_F(Rotation, AClientThatFindsTheNewNameIsToldAndDoesNotRedialForEver) {
  std::optional<Node> osd1(osd1_as("osd.1", Policy::stateful_server()));
  Node alice(client("client.alice", "", Policy::lossless_client()));
  alice.round_trip(alice.connect_to(*osd1));
  osd1.emplace(osd1_as("osd.1-new", Policy::stateful_server()));
  EXPECT_EQ(alice.await(Event::reset).reason.code(), Errc::permission_denied);
  alice.round_trip(alice.connect_to(*osd1));
}

TEST_F(Rotation, ASessionWithAServerWhoseKeyWasNeverHereDoesNotMakeWay) {
  const Policy policy = Policy::lossless_peer();
  const Node osd1(osd1_as("osd.1", policy));
  Node peer(
      daemon("osd.0", "keyring=" + files_.copy(all_keys_, "some", {"osd.0", "osd.2"}), policy));
  const ConnectionRef session = peer.round_trip(peer.connect_to(osd1));
  NodeOptions claim = daemon("osd.2", "", policy);
  claim.public_addresses = {address_};
  Node impostor(claim);
  EXPECT_EQ(refusal_of(impostor, peer).code(), Errc::permission_denied);
  peer.round_trip(session);
}

}  // namespace
}  // namespace msgr::test
