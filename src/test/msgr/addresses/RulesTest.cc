// The rules for addresses, with sockets that are only described.

#include "msg/async/address/OwnAddresses.h"
#include "msg/async/address/PeerAddresses.h"
#include "test/msgr/addresses/Lan.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

SocketAddress ip_of(std::string_view text) { return *SocketAddress::parse(text); }
SocketEnds ends_of(std::string_view local, std::string_view peer) {
  return {ip_of(local), ip_of(peer)};
}

TEST(AddressScope, IsTheSameForAMappedAddress) {
  using enum AddressScope;
  const std::pair<const char*, AddressScope> cases[] = {
      {"0.0.0.0", wildcard},     {"::", wildcard},      {"::ffff:0.0.0.0", wildcard},
      {"127.9.9.9", loopback},   {"::1", loopback},     {"::ffff:127.0.0.1", loopback},
      {"fe80::1%3", link_local}, {"128.0.0.1", global}, {"::ffff:192.0.2.1", global},
      {"fd00::1", global}};
  for (const auto& [text, scope] : cases) {
    EXPECT_EQ(scope_of(ip_of(text)), scope) << text;
  }
}

TEST(PeerAddresses, AnOldServersHostLocalAddressesHoldOnlyOnItsHost) {
  const AddressList claims = list_of("[v2:127.0.0.1:1,v2:[::]:1,v2:[fe80::2%7]:1,v2:192.0.2.2:1]");
  const Address& target = claims.back();
  EXPECT_EQ(addresses_of_acceptor(claims, target, ends_of("192.0.2.1", "192.0.2.2")),
            AddressList{target});
  EXPECT_EQ(addresses_of_acceptor(claims, target, ends_of("192.0.2.2", "192.0.2.2")),
            (AddressList{claims[0], claims[2], target}));
}

TEST(PeerAddresses, ADiallersWildcardIsFilledOnlyInItsOwnFamily) {
  EXPECT_EQ(addresses_of_dialler(list_of("[v2:[::]:2,v2:0.0.0.0:1]"),
                                 ends_of("192.0.2.1:9", "192.0.2.2:40000")),
            list_of("192.0.2.2:1"));
}

class Own : public testing::Test {
 protected:
  void bind(std::string_view text) { own_.set(list_of(text), list_of(text)); }
  std::string introduce(std::string_view local, std::string_view peer, std::string_view seen) {
    return to_string(own_.introduce(ends_of(local, peer), ip_of(seen), {}));
  }
  Result<AddressList> answer(std::string_view target, std::string_view local) const {
    return own_.answer_to(list_of(target).front(), ends_of(local, "198.51.100.1"));
  }

  OwnAddresses own_;
};

TEST_F(Own, WhatAPeerSeesOfAListenerBehindNatIsToldToThatPeerAlone) {
  bind("0.0.0.0:6800");
  EXPECT_EQ(introduce("10.0.0.2", "198.51.100.1", "203.0.113.5"), "v2:203.0.113.5:6800/0");
  EXPECT_EQ(own_.get(), list_of("0.0.0.0:6800"));
  EXPECT_EQ(introduce("10.0.0.2", "10.0.0.3", "10.0.0.2"), "v2:10.0.0.2:6800/0");
  EXPECT_EQ(own_.get(), list_of("10.0.0.2:6800"));
  EXPECT_EQ(introduce("10.0.0.2", "198.51.100.1", "203.0.113.5"), "v2:203.0.113.5:6800/0");
  EXPECT_EQ(*answer("203.0.113.5:6800", "10.0.0.2"), list_of("203.0.113.5:6800"));
  EXPECT_EQ(introduce("10.0.0.2", "10.0.0.3", "127.0.0.1"), "v2:10.0.0.2:6800/0");
}

TEST_F(Own, EachInterfacesPeersGetOnlyItsAddress) {
  bind("0.0.0.0:6800");
  introduce("192.0.2.1", "192.0.2.2", "192.0.2.1");
  EXPECT_EQ(*answer("198.51.100.2:6800", "198.51.100.2"), list_of("198.51.100.2:6800"));
  EXPECT_EQ(introduce("198.51.100.2", "198.51.100.1", "198.51.100.2"), "v2:198.51.100.2:6800/0");
  EXPECT_EQ(own_.get(), list_of("192.0.2.1:6800"));
}

TEST_F(Own, WhatAPeerSeesOfAClientIsToldToThatPeerAlone) {
  own_.set({}, {{{}, 7, Address::Kind::any}});
  EXPECT_EQ(introduce("10.0.0.2", "198.51.100.1", "203.0.113.5"), "203.0.113.5:0/7");
  EXPECT_EQ(to_string(own_.get()), "10.0.0.2:0/7");
  EXPECT_EQ(introduce("10.0.0.2", "10.0.0.3", "10.0.0.2"), "10.0.0.2:0/7");
  EXPECT_EQ(introduce("10.0.0.2", "198.51.100.1", "203.0.113.5"), "203.0.113.5:0/7");
}

TEST_F(Own, AClientThatBeganOnLoopbackKeepsThatNameOnlyForThatSession) {
  own_.set({}, {{{}, 7, Address::Kind::any}});
  const SocketEnds local = ends_of("127.0.0.1", "127.0.0.1");
  const AddressList first = own_.introduce(local, local.local, {});
  EXPECT_EQ(first, list_of("any:127.0.0.1:0/7"));
  EXPECT_EQ(introduce("192.0.2.1", "192.0.2.2", "192.0.2.1"), "192.0.2.1:0/7");
  EXPECT_EQ(own_.introduce(local, local.local, first), first);
}

TEST_F(Own, ATargetThatDoesNotMatchNamesThePartsThatDiffer) {
  bind("[v2:192.0.2.1:6800/7,v2:[::]:6801/7]");
  const std::pair<const char*, const char*> cases[] = {
      {"192.0.2.1:6800/8", "the nonce differs"},
      {"192.0.2.1:7000/7", "the port differs"},
      {"192.0.2.9:6800/7", "the IP address differs"},
      {"v1:192.0.2.1:6800/7", "the protocol differs"},
      {"[2001:db8::1]:6801/8", "the nonce differs"},
      {"192.0.2.9:7000/7", "the IP address and the port differ"}};
  for (const auto& [target, words] : cases) {
    const Error error = answer(target, "192.0.2.1").error();
    EXPECT_EQ(error.code(), Errc::wrong_peer);
    EXPECT_TRUE(mentions(error, std::string(": ") + words));
  }
  EXPECT_TRUE(answer("[::ffff:192.0.2.1]:6800/7", "192.0.2.1"));
}

}  // namespace
}  // namespace msgr::test
