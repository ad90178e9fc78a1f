#include "msg/TypedMessage.h"
#include "test/msgr/messenger/fixture/Node.h"

namespace msgr::test {
namespace {

TEST(SendReply, CarriesTheTidAndReachesOnlyTheIncarnationThatAsked) {
  Pair pair = lossless_pair();
  send(pair.dialled, numbered(7));
  const MessagePtr request = pair.server.receive();
  EXPECT_TRUE(send_reply(*request, make_message(kQueued)));
  EXPECT_EQ(pair.client.receive()->tid, 7U);

  pair.dialled->mark_down();
  await_state(pair.accepted, ConnectionState::standby);
  send(pair.client.connect_to(pair.server), numbered(8));
  const MessagePtr fresh = pair.server.receive();
  ASSERT_EQ(fresh->connection(), request->connection());
  const Recorder<Outcome> outcomes;
  EXPECT_TRUE(send_reply(*request, make_message(kQueued), {.on_outcome = outcomes}));
  EXPECT_EQ(outcomes.first(), Outcome::not_sent);
  EXPECT_TRUE(send_reply(*fresh, make_message(kQueued)));
  EXPECT_EQ(pair.client.receive()->tid, 8U);
  EXPECT_EQ(send_reply(*fresh, nullptr).error.code(), Errc::invalid_argument);
}

TEST(SendReply, MayBeTheRequestItself) {
  Pair pair;
  send(pair.dialled, numbered(7, 100));
  MessagePtr request = pair.server.receive();
  EXPECT_TRUE(send_reply(*request, std::move(request)));
  pair.client.receive_range(7, 8, 100);
}

TEST(SendReply, HandsTheReplyBackIfTheRequestCameFromNowhere) {
  const SendResult sent = send_reply(*numbered(1), numbered(2));
  EXPECT_EQ(sent.error.code(), Errc::invalid_argument);
  ASSERT_NE(sent.message, nullptr);
  EXPECT_EQ(sent.message->tid, 2U);
}

}  // namespace
}  // namespace msgr::test
