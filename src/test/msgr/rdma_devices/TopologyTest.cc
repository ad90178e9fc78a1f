// Which network interfaces belong to a port.
#include "msg/async/rdma/device/Topology.h"

#include <gtest/gtest.h>

#include <set>

namespace msgr::rdma {
namespace {

Gid gid_of(const char* text) { return to_gid(*SocketAddress::parse(text)); }

std::set<std::string> stacked_on(const Interfaces& interfaces, unsigned index) {
  std::set<std::string> names;
  for (const Interface& interface : interfaces.all) {
    if (interfaces.rests_on(interface, index)) {
      names.insert(interface.name);
    }
  }
  return names;
}

TEST(Topology, VlansAndBondsAtAnyHeightRestOnAnInterfaceAndItsSiblingsDoNot) {
  const Interfaces host{{{.index = 2, .name = "eth0", .master = 4},
                         {.index = 3, .name = "eth1", .master = 4},
                         {.index = 4, .name = "bond0"},
                         {.index = 5, .name = "bond0.7", .lower = 4},
                         {.index = 6, .name = "eth1.8", .lower = 3},
                         {.index = 7, .name = "eth2"}}};
  EXPECT_EQ(stacked_on(host, 2), (std::set<std::string>{"eth0", "bond0", "bond0.7"}));
  EXPECT_EQ(stacked_on(host, 3), (std::set<std::string>{"eth1", "bond0", "bond0.7", "eth1.8"}));
  EXPECT_EQ(stacked_on(host, 7), std::set<std::string>{"eth2"});
}

TEST(Topology, ACycleEndsTheSearch) {
  const Interfaces host{{{.index = 2, .lower = 3}, {.index = 3, .lower = 2}}};
  EXPECT_TRUE(stacked_on(host, 9).empty());
}

TEST(Topology, AnIpoibBondBelongsToThePortWhoseGuidIsInItsLinkAddress) {
  const Interface bond{
      .name = "bond0",
      .link_address = {0x80, 0, 2, 8, 0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 2, 0xc9, 3, 0, 0, 0, 1},
      .broadcast = {0, 0xff, 0xff, 0xff, 0xff, 0x12, 0x40, 0x1b, 0x80, 0x42,
                    0, 0,    0,    0,    0,    0,    0xff, 0xff, 0xff, 0xff}};
  EXPECT_EQ(bond.ipoib_partition(gid_of("fe80::2:c903:0:1")), 0x8042);
  EXPECT_EQ(bond.ipoib_partition(gid_of("fec0::2:c903:0:1")), 0x8042);
  EXPECT_FALSE(bond.ipoib_partition(gid_of("fe80::2:c903:0:2")));

  const Interface ethernet{.link_address = {2, 0, 0, 0, 0, 1}};
  EXPECT_FALSE(ethernet.ipoib_partition(gid_of("fe80::1")));
  EXPECT_TRUE(ethernet.has_mac_of(gid_of("200:0:1::")));
  EXPECT_FALSE(ethernet.has_mac_of(gid_of("200:0:2::")));
}

}  // namespace
}  // namespace msgr::rdma
