// The parts of an endpoint that need no device.

#include <gtest/gtest.h>

#include "msg/async/rdma/device/Terms.h"
#include "msg/async/rdma/stream/ClosingState.h"
#include "msg/async/rdma/stream/OpeningState.h"

namespace msgr::rdma {
namespace {

using Phase = ClosingState::Phase;

constexpr bool kOpenMessage = true;
constexpr bool kOtherMessage = false;

TEST(RdmaOpening, TheDiallerSendsFirstAndOpensOnTheAnswer) {
  OpeningState opening;
  EXPECT_FALSE(opening.must_send());
  opening.on_dialled();
  ASSERT_TRUE(opening.must_send());
  opening.on_sent();
  EXPECT_FALSE(opening.must_send());
  EXPECT_FALSE(opening.is_open());
  EXPECT_TRUE(opening.on_received(kOpenMessage));
  EXPECT_TRUE(opening.is_open());
  EXPECT_FALSE(opening.must_send());
}

TEST(RdmaOpening, TheListenerOpensOnceItHasAnswered) {
  OpeningState opening;
  EXPECT_TRUE(opening.on_received(kOpenMessage));
  EXPECT_FALSE(opening.is_open());
  ASSERT_TRUE(opening.must_send());
  opening.on_sent();
  EXPECT_TRUE(opening.is_open());
}

TEST(RdmaOpening, AFirstMessageOfAnotherKindIsRefusedAndOpensNothing) {
  OpeningState opening;
  opening.on_dialled();
  opening.on_sent();
  EXPECT_FALSE(opening.on_received(kOtherMessage));
  EXPECT_FALSE(opening.is_open());
}

TEST(RdmaOpening, OnlyTheFirstMessageMayBeOpen) {
  OpeningState opening;
  ASSERT_TRUE(opening.on_received(kOpenMessage));
  EXPECT_FALSE(opening.on_received(kOpenMessage));
  opening.on_sent();
  EXPECT_TRUE(opening.on_received(kOtherMessage));
  EXPECT_FALSE(opening.on_received(kOpenMessage));
}

TEST(RdmaOpening, AnEarlyMessageFromTheListenerDoesNotMakeTheDiallerSendTwice) {
  OpeningState opening;
  ASSERT_TRUE(opening.on_received(kOpenMessage));
  opening.on_sent();
  opening.on_dialled();  // librdmacm's event comes late.
  EXPECT_FALSE(opening.must_send());
  EXPECT_TRUE(opening.is_open());
}

TEST(RdmaClosing, AnOrderlyCloseReadsMessagesUntilItDrains) {
  ClosingState closing;
  closing.linger();
  EXPECT_FALSE(closing.error());
  EXPECT_TRUE(closing.fail(closing.timeout_error()));
  EXPECT_EQ(closing.error().code(), Errc::closed);
  EXPECT_TRUE(closing.reads_messages());
  closing.drain();
  EXPECT_FALSE(closing.reads_messages());
  closing.destroy();
  EXPECT_FALSE(closing.fail({Errc::device_failed, "late"}));
  EXPECT_EQ(closing.phase(), Phase::destroyed);
  EXPECT_EQ(closing.error().code(), Errc::closed);
}

TEST(RdmaClosing, NothingIsReadAfterALostMessage) {
  ClosingState closing;
  closing.break_input();
  EXPECT_FALSE(closing.reads_messages());
}

TEST(RdmaClosing, ExhaustedRetriesBlameThePathOnlyIfTheSideChannelStaysSilent) {
  ClosingState silent;
  silent.on_request_failed(IBV_WC_RETRY_EXC_ERR, "retries");
  EXPECT_EQ(silent.phase(), Phase::suspecting);
  EXPECT_FALSE(silent.error());
  EXPECT_FALSE(silent.is_news(IBV_WC_WR_FLUSH_ERR));

  ClosingState hung_up = silent;
  EXPECT_TRUE(hung_up.fail({Errc::connection_lost, "the peer closed"}));
  EXPECT_FALSE(hung_up.fail(hung_up.timeout_error()));
  EXPECT_EQ(hung_up.error().code(), Errc::connection_lost);

  EXPECT_TRUE(silent.fail(silent.timeout_error()));
  EXPECT_EQ(silent.error().code(), Errc::unreachable);
}

TEST(RdmaClosing, ACauseReplacesItsSymptomButNotAnotherCause) {
  ClosingState closing;
  closing.on_request_failed(IBV_WC_WR_FLUSH_ERR, "flushed");
  EXPECT_EQ(closing.error().code(), Errc::connection_lost);
  EXPECT_FALSE(closing.is_news(IBV_WC_WR_FLUSH_ERR));
  EXPECT_FALSE(closing.is_news(IBV_WC_RETRY_EXC_ERR));
  closing.on_request_failed(IBV_WC_REM_ACCESS_ERR, "access");
  EXPECT_EQ(closing.error().code(), Errc::permission_denied);
  closing.on_request_failed(IBV_WC_GENERAL_ERR, "general");
  EXPECT_EQ(closing.error().code(), Errc::permission_denied);
}

TEST(RdmaClosing, TheErrorIsFinalOnceItDrains) {
  ClosingState closing;
  closing.fail({Errc::connection_lost, "the peer closed"});
  closing.drain();
  closing.on_request_failed(IBV_WC_GENERAL_ERR, "general");
  EXPECT_EQ(closing.error().code(), Errc::connection_lost);
  EXPECT_EQ(closing.phase(), Phase::draining);
}

TEST(RdmaStateDeathTest, ATransitionOutOfOrderIsABug) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(OpeningState().on_sent(), "msgr: bug");
  ClosingState closing;
  EXPECT_DEATH(closing.drain(), "msgr: bug");
  closing.fail({Errc::closed, "closed"});
  EXPECT_DEATH(closing.linger(), "msgr: bug");
  EXPECT_DEATH(closing.destroy(), "msgr: bug");
}

class RdmaTerms : public testing::Test {
 protected:
  Result<Terms> agree(bool gid_by_hand = false) const {
    return Terms::agree(own, peer, address, address, gid_by_hand);
  }

  const SocketAddress address = *SocketAddress::parse("127.0.0.1");
  QueuePairHello own{.flags = QueuePairHello::can_pull,
                     .mtu = IBV_MTU_4096,
                     .buffer_bytes = 4096,
                     .gid = to_gid(address),
                     .partition = 0xffff,
                     .read_depth = 16};
  QueuePairHello peer = own;
};

TEST_F(RdmaTerms, TheSmallerOfEachLimitCountsAndEitherEndMayAskForTheCm) {
  peer.flags |= QueuePairHello::use_cm;
  peer.mtu = IBV_MTU_1024;
  peer.buffer_bytes = 8192;
  peer.read_depth = 4;
  const Terms terms = *agree();
  EXPECT_EQ(terms.mtu, IBV_MTU_1024);
  EXPECT_EQ(terms.message_bytes, 4096);
  EXPECT_EQ(terms.read_depth, 4);
  EXPECT_TRUE(terms.pulls);
  EXPECT_TRUE(terms.use_cm);
  peer.read_depth = 0;
  EXPECT_FALSE(agree()->pulls);
}

TEST_F(RdmaTerms, TheFabricAndThePartitionMustMatchButNotTheMembership) {
  peer.partition = 0x7fff;
  EXPECT_TRUE(agree());
  peer.partition = 0x8001;
  EXPECT_EQ(agree().error().code(), Errc::unreachable);
  peer = own;
  peer.fabric = Fabric::roce_v1;
  EXPECT_EQ(agree().error().code(), Errc::unreachable);
}

TEST_F(RdmaTerms, ARoceGidMustBeThePeersAddressUnlessGidsAreSetByHand) {
  peer.gid.back() = 2;
  EXPECT_EQ(agree().error().code(), Errc::unreachable);
  EXPECT_TRUE(agree(true));
}

}  // namespace
}  // namespace msgr::rdma
