// What a queue pair asks of the device for each use.

#include "msg/async/rdma/queues/QueuePair.h"
#include "test/msgr/rdma/Rig.h"
#include "test/msgr/verbs/StandIn.h"

namespace msgr::test {
namespace {

using rdma::QueuePair;

struct Created {
  standin::QpInfo seen;
  uint32_t bulk_depth = 0;
};

Created create_on(const standin::DeviceSpec& card, QueuePair::Use use) {
  standin::set_devices({card});
  const std::shared_ptr<ThreadWorker> worker = ThreadWorker::create({});
  worker->start().check();
  const StackContext context{.config = test_config({}), .workers = {worker}};
  rdma::StackState stack(context, *rdma::RdmaSettings::read(context.config));
  stack.memory.add_worker(*worker);
  Created created;
  std::atomic<bool> done = false;
  const auto create = [&] {
    const rdma::Route route = *stack.devices.route_for(test_ip());
    rdma::WorkerTallies tallies;
    const auto device = *rdma::DeviceContext::create(stack, *worker, tallies, route.device);
    QueuePair pair(*device, route);
    const Error error = pair.create(use);
    EXPECT_FALSE(error) << error.message();
    if (!error) {
      created = {standin::queue_pairs().back(), pair.bulk_depth()};
      pair.note_connected();
      EXPECT_EQ(pair.stop(), created.seen.uses_srq);
    }
    EXPECT_TRUE(pair.destroy());
    pair.release_completion_room();
  };
  worker->post([&] {
    create();
    done = true;
  });
  EXPECT_TRUE(eventually([&] { return done.load(); }));
  worker->stop();
  return created;
}

TEST(BulkQueuePair, IsDeepInOneDirectionAndAllowsThePeerNoAccess) {
  for (const char* card : {"qedr", "hns_hip09", "erdma"}) {
    for (const bool sends : {true, false}) {
      SCOPED_TRACE(testing::Message() << card << " " << sends);
      const Created pair =
          create_on(standin::card_profile(card),
                    sends ? QueuePair::Use::bulk_send : QueuePair::Use::bulk_receive);
      const ibv_qp_cap& capacity = pair.seen.attr.cap;
      EXPECT_EQ(pair.bulk_depth, QueuePair::kBulkDepth);
      EXPECT_EQ(capacity.max_send_wr, sends ? QueuePair::kBulkDepth : 1);
      EXPECT_EQ(capacity.max_recv_wr, sends ? 1 : QueuePair::kBulkDepth);
      EXPECT_EQ(capacity.max_send_sge, 1U);
      EXPECT_EQ(capacity.max_inline_data, 0U);
      EXPECT_EQ(pair.seen.attr.qp_access_flags, 0U);
      EXPECT_FALSE(pair.seen.uses_srq);
    }
  }
}

TEST(BulkQueuePair, IsNoDeeperThanTheDeviceAllows) {
  for (const auto use : {QueuePair::Use::bulk_send, QueuePair::Use::bulk_receive}) {
    EXPECT_EQ(create_on({.max_qp_wr = 100}, use).bulk_depth, 100U);
  }
}

}  // namespace
}  // namespace msgr::test
