// The options that choose among routes, and the causes that are given when there is none.
#include "msg/async/rdma/device/DeviceList.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "test/msgr/verbs/StandIn.h"

#define EXPECT_MENTIONS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)
#define EXPECT_OMITS(text, part) EXPECT_PRED_FORMAT2(testing::IsNotSubstring, part, text)

namespace msgr::rdma {
namespace {

const SocketAddress& loopback() {
  static const SocketAddress address = *SocketAddress::parse("127.0.0.1");
  return address;
}

Config config_with(const char* name, const char* value) {
  Config config;
  EXPECT_EQ(config.set(name, value).message(), "");
  return config;
}

RouteFilter filter_with(const char* name, const char* value) {
  return RdmaSettings::read(config_with(name, value))->filter;
}

void set_roce_versions(const std::vector<ibv_gid_type>& types) {
  std::vector<standin::Gid> gids;
  gids.reserve(types.size());
  for (const ibv_gid_type type : types) {
    gids.push_back({static_cast<int>(gids.size()), "127.0.0.1", type});
  }
  standin::set_devices({{.ports = {{.gids = gids}}}});
}

std::string fabric_for(const char* version) {
  const Result<Route> route =
      DeviceList(filter_with("ms_async_rdma_roce_ver", version)).route_for(loopback());
  return route ? std::string(to_string(route->fabric)) : "none";
}

TEST(RoceVersion, EachValueChoosesAsDocumentedOnEachKindOfPort) {
  const auto choices = [] {
    return std::vector{fabric_for("0"), fabric_for("1"), fabric_for("2"), fabric_for("v1"),
                       fabric_for("v2")};
  };
  const std::string v1 = "RoCE v1";
  const std::string v2 = "RoCE v2";
  const std::string none = "none";
  set_roce_versions({IBV_GID_TYPE_ROCE_V1, IBV_GID_TYPE_ROCE_V2});
  EXPECT_EQ(choices(), (std::vector{v2, v1, v2, v1, v2}));
  set_roce_versions({IBV_GID_TYPE_ROCE_V2});
  EXPECT_EQ(choices(), (std::vector{v2, v2, v2, none, v2}));
  set_roce_versions({IBV_GID_TYPE_ROCE_V1});
  EXPECT_EQ(choices(), (std::vector{v1, v1, none, v1, none}));
}

TEST(RoceVersion, WarnsOnceAndOnlyWhereOneSelectsV1) {
  const auto warnings = [](const char* version) {
    std::vector<std::string> lines;
    DeviceList devices(filter_with("ms_async_rdma_roce_ver", version),
                       Logger([&](LogLevel, std::string_view line) { lines.emplace_back(line); }));
    EXPECT_TRUE(devices.route_for(loopback()));
    EXPECT_FALSE(devices.route_for(*SocketAddress::parse("127.0.0.9")));  // Asks the device again.
    return lines;
  };
  set_roce_versions({IBV_GID_TYPE_ROCE_V1, IBV_GID_TYPE_ROCE_V2});
  const std::vector<std::string> lines = warnings("1");
  ASSERT_EQ(lines.size(), 1U);
  EXPECT_MENTIONS(lines[0], "in Ceph 1 means v2");
  EXPECT_TRUE(warnings("v1").empty());
  set_roce_versions({IBV_GID_TYPE_ROCE_V2});
  EXPECT_TRUE(warnings("1").empty());
}

TEST(RoceVersion, IsStillAWholeNumber) {
  for (const auto& [text, number] :
       {std::pair("0", 0U), {"1", 1}, {"2", 2}, {"v1", 1}, {" V2 ", 2}}) {
    EXPECT_EQ(config_with("ms_async_rdma_roce_ver", text).get_uint("ms-async-rdma-roce-ver"),
              number);
  }
  for (const char* text : {"3", "v0", "v3", "v", ""}) {
    EXPECT_MENTIONS(Config().set("ms_async_rdma_roce_ver", text).message(), "or v1, or v2");
  }
  EXPECT_TRUE(Config().set("ms_async_rdma_sl", "v1"));
}

standin::PortSpec infiniband_port(std::vector<uint16_t> keys) {
  return {.gids = {{0, "fe80::7", IBV_GID_TYPE_IB}},
          .link_layer = IBV_LINK_LAYER_INFINIBAND,
          .lid = 7,
          .pkeys = std::move(keys)};
}

TEST(Partition, TheOptionChoosesThePortThatIsInItWhateverTheMembership) {
  standin::set_devices(
      {{.ports = {infiniband_port({0xffff}), infiniband_port({0xffff, 0x0043, 0x8042})}}});
  for (const auto& [text, index] :
       {std::pair("0x8042", 2), {"0x42", 2}, {"66", 2}, {"0x8043", 1}}) {
    const Result<Route> route =
        DeviceList(filter_with("ms_async_rdma_pkey", text)).route_for(loopback());
    ASSERT_TRUE(route) << route.error().message();
    EXPECT_EQ(route->port, 2);
    EXPECT_EQ(route->partition_index, index);
  }
  EXPECT_MENTIONS(DeviceList(filter_with("ms_async_rdma_pkey", "0x8044"))
                      .route_for(loopback())
                      .error()
                      .message(),
                  "not in the partition 0x8044");
}

// The routes with an IP address on two ports, of which the second is the active one of a bond.
std::vector<Route> routes_of_ipoib_bond(std::optional<uint16_t> partition) {
  standin::PortSpec active = infiniband_port({0xffff, 0x8042, 0x8043});
  active.gids[0].address = "fe80::8";
  standin::set_devices({{.ports = {infiniband_port({0xffff, 0x8042, 0x8043}), active}}});
  Interface bond{.index = 9,
                 .name = "bond0",
                 .link_address = std::vector<uint8_t>(20),
                 .broadcast = std::vector<uint8_t>(20),
                 .ips = {to_gid(*SocketAddress::parse("192.0.2.8"))}};
  bond.link_address.back() = 8;
  bond.broadcast[8] = 0x80;
  bond.broadcast[9] = 0x42;

  const auto devices = DeviceList({}).usable_devices();
  const auto ports = query_ports(devices->front(), Interfaces{{bond}}, partition);
  std::vector<Route> routes;
  for (const Port& port : *ports) {
    std::ranges::copy_if(port.routes, std::back_inserter(routes),
                         [](const Route& route) { return route.ip != Gid{}; });
  }
  return routes;
}

TEST(Partition, AnIpoibBondGivesItsActivePortAndItsPartitionUnlessOneIsChosen) {
  for (const auto& [partition, index] : {std::pair(std::optional<uint16_t>(), 1), {0x8043, 2}}) {
    const std::vector<Route> routes = routes_of_ipoib_bond(partition);
    ASSERT_EQ(routes.size(), 1U);
    EXPECT_EQ(gid_text(routes[0].ip), "192.0.2.8");
    EXPECT_EQ(routes[0].port, 2);
    EXPECT_EQ(routes[0].partition_index, index);
  }
}

TEST(Partition, RoceIgnoresTheOption) {
  EXPECT_TRUE(DeviceList(filter_with("ms_async_rdma_pkey", "0x8044")).route_for(loopback()));
}

TEST(Partition, RefusesWhatIsNoKeyAndAKeyThatLibrdmacmWouldIgnore) {
  for (const char* text : {"0", "0x8000", "0x10001", "0x", "-1", "12ab", "default"}) {
    EXPECT_MENTIONS(RdmaSettings::read(config_with("ms_async_rdma_pkey", text)).error().message(),
                    "write a partition key");
  }
  Config config = config_with("ms_async_rdma_pkey", "0x8042");
  ASSERT_FALSE(config.set("ms_async_rdma_cm", "true"));
  EXPECT_MENTIONS(RdmaSettings::read(config).error().message(), "with ms_async_rdma_cm");
}

std::string dial_error() { return DeviceList({}).route_for(loopback()).error().message(); }

TEST(DeviceCauses, AnAddressOfAnotherNamespaceIsNeitherListedNorAdvised) {
  const standin::Gid foreign{0, "2001:db8:ffff::77"};
  standin::set_devices({{.ports = {{.gids = {foreign}}}}});
  const DeviceReport report = list_devices();
  EXPECT_MENTIONS(report.problem.cause, "another network namespace");
  EXPECT_TRUE(report.devices.at(0).ports.at(0).addresses.empty());
  EXPECT_MENTIONS(dial_error(), "another network namespace");
  EXPECT_OMITS(dial_error(), foreign.address);
  EXPECT_TRUE(DeviceList(filter_with("ms_async_rdma_gid_idx", "0")).usable_devices());

  standin::set_devices({{.ports = {{.gids = {foreign, {1, "127.0.0.2"}}}}}});
  EXPECT_FALSE(list_devices().problem);
  EXPECT_MENTIONS(dial_error(), "such as 127.0.0.2");
}

TEST(DeviceCauses, ForbiddenNetlinkIsNamedWhereOnlyItCanGiveAnAddress) {
  for (const auto& [card, needs_netlink] : {std::pair("cxgb4", true), {"mlx5", false}}) {
    standin::set_devices({standin::card_profile(card)});
    const auto devices = DeviceList({}).usable_devices();
    ASSERT_TRUE(devices) << devices.error().message();
    const auto ports = query_ports(devices->front(), Error(Errc::io_error, "refused"), {});
    EXPECT_EQ(diagnose(ports->at(0)).remedy.find("AF_NETLINK") != std::string::npos, needs_netlink);
  }
}

TEST(DeviceCauses, WindowsAreReportedOnlyIfOneCanBeAllocated) {
  for (const auto& [card, has_windows] : {std::pair("bnxt_re", false), {"mlx4", true}}) {
    standin::set_devices({standin::card_profile(card)});
    EXPECT_EQ(list_devices().devices.at(0).has_memory_windows, has_windows) << card;
  }
}

TEST(DeviceCauses, EfaLacksReliableQueuePairsAndNotPermissions) {
  standin::set_devices({standin::card_profile("efa")});
  const DeviceReport report = list_devices();
  for (const Problem& problem : {report.problem, report.devices.at(0).problem}) {
    EXPECT_MENTIONS(problem.cause, "no reliable connected queue pairs");
    EXPECT_MENTIONS(problem.remedy, "TCP");
  }
  EXPECT_MENTIONS(dial_error(), "no reliable connected queue pairs");
}

TEST(DeviceCauses, PermissionsAreBlamedWhenTheyAreTheCause) {
  standin::fail_call({.verb = "ibv_open_device", .times = 9, .error = EACCES});
  EXPECT_MENTIONS(list_devices().devices.at(0).problem.remedy, "/dev/infiniband");
  EXPECT_MENTIONS(dial_error(), "/dev/infiniband");
}

TEST(DeviceCauses, AnExhaustedCgroupIsNamedWithTheLimitToRaise) {
  for (const auto& [verb, limit] : {std::pair("ibv_open_device", "hca_handle"),
                                    {"ibv_alloc_pd", "hca_object"},
                                    {"ibv_create_cq", "hca_object"}}) {
    standin::fail_call({.verb = verb, .times = 9, .error = EAGAIN});
    const DeviceReport report = list_devices();
    for (const Problem& problem : {report.problem, report.devices.at(0).problem}) {
      EXPECT_MENTIONS(problem.cause, "RDMA cgroup");
      EXPECT_MENTIONS(problem.remedy, limit);
    }
  }
  EXPECT_EQ(verbs_error(EAGAIN, "with 0 bytes pinned, ibv_reg_mr", "a").code(), Errc::no_resources);
  EXPECT_OMITS(verbs_error(EAGAIN, "ibv_post_send", "a").message(), "cgroup");
}

TEST(DeviceCauses, ADriverMayGiveNoErrnoOrANegativeOne) {
  EXPECT_MENTIONS(verbs_error(0, "ibv_create_qp", "a").message(), "gave no reason");
  EXPECT_MENTIONS(verbs_error(-EINVAL, "ibv_post_send", "a").message(), "Invalid argument");
}

}  // namespace
}  // namespace msgr::rdma
