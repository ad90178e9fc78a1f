#include "msg/rpc/Quorum.h"

#include "test/msgr/rpc/RpcNode.h"

namespace msgr::test {
namespace {

struct QuorumOfThree : testing::Test {
  void start(size_t needed, QuorumOptions<uint64_t> options = {}) {
    Quorum<uint64_t> quorum(needed, std::move(options));
    for (int i = 0; i < 3; ++i) {
      quorum.add(pair.channel, FastHold{});
    }
    std::move(quorum).start(results);
  }
  std::array<Responder<uint64_t>, 3> take() {
    return {pair.server.held.take(), pair.server.held.take(), pair.server.held.take()};
  }

  RpcPair pair;
  Recorder<QuorumResult<uint64_t>> results;
};

TEST_F(QuorumOfThree, EndsWithEnoughRepliesAndCancelsTheRest) {
  start(2);
  auto held = take();
  held[2](12);
  held[0](10);
  const QuorumResult<uint64_t> result = results.first();
  EXPECT_FALSE(result.error);
  EXPECT_EQ(result.replies[0]->body, 10U);
  EXPECT_TRUE(failed(result.replies[1], Errc::cancelled, Ran::maybe));
  EXPECT_EQ(result.replies[2]->body, 12U);
  await([&] { return held[1].cancelled(); });
  EXPECT_EQ(results.all().size(), 1U);
}

TEST_F(QuorumOfThree, FailsAsSoonAsItCannotBeReached) {
  start(2, {.counts = [](uint64_t vote) { return vote != 0; }});
  auto held = take();
  held[0](0);
  held[1].fail({Errc::io_error, "disk full"});
  EXPECT_EQ(results.first().error.code(), Errc::io_error);
  EXPECT_TRUE(mentions(results.first().error, "disk full"));
  EXPECT_EQ(results.first().replies[0]->body, 0U);
}

TEST_F(QuorumOfThree, CanLetTheRestGoOn) {
  start(1, {.cancel_rest = false});
  auto held = take();
  held[0](1);
  EXPECT_FALSE(results.first().error);
  for (int round = 0; round < 2; ++round) {
    must(call(pair.channel, FastEcho{}).error());
  }
  EXPECT_FALSE(held[1].cancelled());
}

TEST_F(QuorumOfThree, NeedsNoReplyForNoneAndCannotHaveFour) {
  start(0);
  EXPECT_FALSE(results.first().error);
  results = {};
  start(4);
  EXPECT_EQ(results.first().error.code(), Errc::invalid_argument);
}

}  // namespace
}  // namespace msgr::test
