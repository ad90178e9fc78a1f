// Finding the device, port and GID for an address, and suiting whatever the device can do.
#include <algorithm>
#include <filesystem>
#include <set>

#include "msg/Devices.h"
#include "test/msgr/rdma_faults/RdmaTest.h"
#include "test/msgr/tools/Process.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using RdmaDiscovery = RdmaTest;
using standin::DeviceSpec;
using standin::Gid;
using standin::QpInfo;

constexpr ibv_gid_type kRoceV1 = IBV_GID_TYPE_ROCE_V1;

// Passes traffic between the two addresses, and returns the QPs that carried it, the bulk ones
// last.
std::vector<QpInfo> path_between(const std::string& server_ip, const std::string& client_ip,
                                 const std::string& options = {},
                                 size_t largest_bytes = 300 * kKilobyte) {
  NodeOptions listening = lossy_server(options);
  listening.address = {*SocketAddress::parse(server_ip)};
  Node server(listening);
  Node client(lossy_client(options));
  echo_all_sizes(client, client.connect_to(server, {.source = *SocketAddress::parse(client_ip)}),
                 largest_bytes);
  std::vector<QpInfo> qps = standin::queue_pairs();
  EXPECT_EQ(qps.size(), mentions(options, kByOffers) ? 2U : 6U);
  return qps;
}

std::vector<QpInfo> path_on(const DeviceSpec& device, const std::string& ip = "127.0.0.1") {
  standin::set_devices({device});
  return path_between(ip, ip);
}

void expect_gid_index(const std::vector<Gid>& table, const std::string& ip, int index) {
  for (const QpInfo& qp : path_on({.ports = {{.gids = table}}}, ip)) {
    EXPECT_EQ(qp.attr.ah_attr.grh.sgid_index, index);
  }
}

TEST_F(RdmaDiscovery, ChoosesTheV2EntryOfItsOwnAddressInAnyOrderAndPastHoles) {
  std::vector<int> indexes = {0, 3, 4, 15};
  do {
    SCOPED_TRACE(testing::PrintToString(indexes));
    std::vector<Gid> table = {{indexes[0], "127.0.0.1"},
                              {indexes[1], "127.0.0.1", kRoceV1},
                              {indexes[2], "fe80::1"},
                              {indexes[3], "fe80::1", kRoceV1},
                              {2, "127.0.0.9"}};
    std::ranges::sort(table, {}, &Gid::index);
    expect_gid_index(table, "127.0.0.1", indexes[0]);
  } while (std::ranges::next_permutation(indexes).found);
}

TEST_F(RdmaDiscovery, UsesRoceV1WhereThereIsNoV2) {
  expect_gid_index({{0, "fe80::1", kRoceV1}, {1, "127.0.0.1", kRoceV1}}, "127.0.0.1", 1);
}

TEST_F(RdmaDiscovery, WorksOnAPortWithOnlyIpv6) {
  expect_gid_index({{0, "fe80::1"}, {4, "::1", kRoceV1}, {5, "::1"}}, "::1", 5);
}

TEST_F(RdmaDiscovery, InfinibandGoesByTheLidAndPartitionOfTheIpoibLink) {
  const TempFolder sysfs;
  std::filesystem::create_directories(sysfs.path("device/net/lo"));
  sysfs.write("device/net/lo/dev_port", "1\n");
  sysfs.write("device/net/lo/pkey", "0x8042\n");
  const auto port = [](uint16_t lid) {
    return standin::PortSpec{.gids = {{0, "fe80::" + std::to_string(lid), IBV_GID_TYPE_IB}},
                             .link_layer = IBV_LINK_LAYER_INFINIBAND,
                             .lid = lid,
                             .pkeys = {0xffff, 0x8001, 0x8042}};
  };
  for (const QpInfo& qp : path_on({.ports = {port(7), port(8)}, .sysfs_path = sysfs.path()})) {
    EXPECT_EQ(qp.attr.port_num, 2);
    EXPECT_EQ(qp.attr.ah_attr.dlid, 8);
    EXPECT_EQ(qp.attr.pkey_index, 2);
  }
}

TEST_F(RdmaDiscovery, EachAddressGetsItsOwnPortAndUnusablePortsAreExplained) {
  standin::set_devices(
      {{"first", {{.gids = {{0, "127.0.0.3"}}, .state = IBV_PORT_DOWN}, {{{1, "127.0.0.1"}}}}},
       {"second", {{{{2, "127.0.0.2"}}}, {{{0, "fe80::2"}}}}}});
  std::set<std::pair<std::string, int>> ports;
  for (const QpInfo& qp : path_between("127.0.0.1", "127.0.0.2")) {
    ports.emplace(qp.device, qp.attr.port_num);
  }
  EXPECT_EQ(ports, (std::set<std::pair<std::string, int>>{{"first", 2}, {"second", 1}}));

  Pair quiet;
  EXPECT_EQ(quiet.server.log() + quiet.client.log(), "");
  const DeviceReport report = list_devices();
  EXPECT_FALSE(report.problem);
  EXPECT_TRUE(mentions(report.devices.at(0).ports.at(0).problem.cause, "down"));
  EXPECT_FALSE(report.devices.at(0).ports.at(1).problem);
  EXPECT_FALSE(report.devices.at(1).ports.at(0).problem);
  EXPECT_TRUE(mentions(report.devices.at(1).ports.at(1).problem.cause, "IP address"));
}

TEST_F(RdmaDiscovery, PortsOfUnequalMtuAgreeOnTheSmaller) {
  standin::set_devices({{"large", {{.gids = {{0, "127.0.0.1"}}, .mtu = IBV_MTU_4096}}},
                        {"small", {{.gids = {{0, "127.0.0.2"}}, .mtu = IBV_MTU_1024}}}});
  for (const auto& [server, client] :
       {std::pair("127.0.0.1", "127.0.0.2"), std::pair("127.0.0.2", "127.0.0.1")}) {
    for (const QpInfo& qp : path_between(server, client, {}, 4 * kMegabyte)) {
      EXPECT_EQ(qp.attr.path_mtu, IBV_MTU_1024);
    }
  }
}

TEST_F(RdmaDiscovery, FollowsAnAddressThatMovesInTheGidTable) {
  Pair pair(lossless_server(), lossless_client());
  standin::set_gids("standin0", 1, {{1, "127.0.0.9"}, {6, "127.0.0.1"}});
  standin::fail_work(standin::Work::send, IBV_WC_RETRY_EXC_ERR);
  echo_all_sizes(pair.client, pair.dialled);
  EXPECT_EQ(standin::queue_pairs().back().attr.ah_attr.grh.sgid_index, 6);
}

TEST_F(RdmaDiscovery, ServiceLevelAndTrafficClassReachThePath) {
  for (const QpInfo& qp :
       path_between("127.0.0.1", "127.0.0.1", "ms_async_rdma_sl=3 ms_async_rdma_dscp=96")) {
    EXPECT_EQ(qp.attr.ah_attr.sl, 3);
    EXPECT_EQ(qp.attr.ah_attr.grh.traffic_class, 96);
  }
}

TEST_F(RdmaDiscovery, ConnectionsGetDifferingFlowLabelsForABondToSpread) {
  Node server(lossy_server());
  Node client;
  dial_many(client, server, 32);
  std::set<uint32_t> labels;
  for (const QpInfo& qp : standin::queue_pairs()) {
    labels.insert(qp.attr.ah_attr.grh.flow_label);
  }
  EXPECT_GE(labels.size(), 24U);
}

TEST_F(RdmaDiscovery, NothingDependsOnAnEmptySend) {
  standin::set_behaviour({.drop_empty_sends = true});
  Pair pair;
  echo_all_sizes(pair.client, pair.dialled);
  // One way, so that credits must come back by themselves.
  send_range(pair.dialled, 0, 300, 7 * kKilobyte);
  const Recorder<Error> closed;
  pair.dialled->close_after_flush(closed);
  pair.server.receive_range(0, 300, 7 * kKilobyte);
  EXPECT_FALSE(closed.first());
  EXPECT_EQ(standin::counters().empty_sends, 0U);
}

TEST_F(RdmaDiscovery, ADeviceWithoutAnSrqGetsAReceiveQueueForEachQp) {
  EXPECT_FALSE(path_on({.has_srq = false}).at(0).uses_srq);
  EXPECT_TRUE(path_on({}).at(0).uses_srq);
  EXPECT_FALSE(
      path_between("127.0.0.1", "127.0.0.1", "ms_async_rdma_support_srq=false").at(0).uses_srq);
}

TEST_F(RdmaDiscovery, ADeviceWithoutWindowsOpensNoMemoryToItsPeer) {
  path_on({.has_windows = false});
  path_between("127.0.0.1", "127.0.0.1", kByOffers);
  EXPECT_EQ(standin::counters().read_bytes + standin::counters().write_bytes, 0U);
  standin::set_devices({DeviceSpec()});
  path_between("127.0.0.1", "127.0.0.1", kByOffers);
  EXPECT_GT(standin::counters().read_bytes, 0U);
}

TEST_F(RdmaDiscovery, KeepsWithinTheLimitsOfAModestDevice) {
  path_on({.max_inline_bytes = 0,
           .max_sge = 1,
           .max_read_sge = 1,
           .max_qp_wr = 12,
           .max_srq_wr = 64,
           .max_cqe = 256,
           .max_rd_atomic = 1,
           .max_message_bytes = 64 * kKilobyte});
  path_between("127.0.0.1", "127.0.0.1", kByOffers);
  EXPECT_EQ(standin::counters().inline_requests, 0U);
}

}  // namespace
}  // namespace msgr::test
