// The options that choose a route, as a messenger's user meets them.
#include "test/msgr/messenger/fixture/Node.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

void set_port_with_partitions() {
  standin::set_devices({{.ports = {{.gids = {{0, "fe80::7", IBV_GID_TYPE_IB}},
                                    .link_layer = IBV_LINK_LAYER_INFINIBAND,
                                    .lid = 7,
                                    .pkeys = {0xffff, 0x8041, 0x8042}}}}});
}

TEST(RouteOptions, EveryQueuePairIsInTheChosenPartition) {
  set_port_with_partitions();
  Pair pair = lossy_pair("ms_async_rdma_pkey=0x8042");
  pair.client.round_trip(pair.dialled);
  const std::vector<standin::QpInfo> queue_pairs = standin::queue_pairs();
  ASSERT_GE(queue_pairs.size(), 2U);
  for (const standin::QpInfo& queue_pair : queue_pairs) {
    EXPECT_EQ(queue_pair.attr.pkey_index, 2);
  }
}

TEST(RouteOptions, EndsInDifferentPartitionsAreToldOfTheOption) {
  set_port_with_partitions();
  Node server(osd({Policy::stateless_server(), "ms_async_rdma_pkey=0x8042"}));
  Node client({Policy::lossy_client(), "ms_async_rdma_pkey=0x8041"});
  const ConnectionRef connection = client.connect_to(server);
  await([&] { return static_cast<bool>(connection->last_error()); });
  EXPECT_TRUE(mentions(connection->last_error(), "the same ms_async_rdma_pkey"));
}

TEST(RouteOptions, CephsDefaultRoceVersionConnectsAndWarnsWhereItMeansV1) {
  for (const ibv_gid_type type : {IBV_GID_TYPE_ROCE_V1, IBV_GID_TYPE_ROCE_V2}) {
    standin::set_devices({{.ports = {{.gids = {{0, "127.0.0.1", type}}}}}});
    Pair pair = lossy_pair("ms_async_rdma_roce_ver=1");
    pair.client.round_trip(pair.dialled);
    EXPECT_EQ(pair.client.logged("in Ceph 1 means v2"), type == IBV_GID_TYPE_ROCE_V1);
  }
}

}  // namespace
}  // namespace msgr::test
