// The parts that need no connection.

#include <gtest/gtest.h>

#include <random>

#include "msg/rpc/CallerClock.h"
#include "msg/rpc/Pacer.h"
#include "msg/rpc/StreamWindow.h"

namespace msgr::detail {
namespace {

using namespace std::chrono_literals;

/// The time left on arrival, of a request that had 2 s when it was sent.
Duration left_of(CallerClock& clock, Duration sent_at, Duration received_at) {
  const wire::RequestHead head{static_cast<uint64_t>(sent_at.count()), Duration(2s).count()};
  return clock.deadline_of(head, TimePoint(received_at), TimePoint(received_at)) -
         TimePoint(received_at);
}

TEST(CallerClock, TakesOffTheDelayWhateverTheClocksSay) {
  for (const Duration callers : {Duration(1s), Duration(24h * 1000)}) {
    CallerClock clock;
    EXPECT_EQ(left_of(clock, callers, 1h), 2s);
    const Duration left = left_of(clock, callers + 1s, 1h + 2500ms);
    EXPECT_GE(left, 500ms);
    EXPECT_LT(left, 530ms);
    EXPECT_EQ(left_of(clock, callers + 2s, 1h + 25s), 0s);
    EXPECT_EQ(left_of(clock, callers + 26s, 1h + 26s), 2s);
  }
}

TEST(CallerClock, ARequestThatWasOvertakenInTheDispatchQueueLosesNoMore) {
  CallerClock clock;
  EXPECT_EQ(left_of(clock, 2s, 1h + 1s), 2s);
  const wire::RequestHead earlier{Duration(1s).count(), Duration(2s).count()};
  EXPECT_EQ(clock.deadline_of(earlier, TimePoint(1h), TimePoint(1h + 1s)), TimePoint(1h + 2s));
}

TEST(CallerClock, DoesNotTakeDriftForDelay) {
  CallerClock clock;
  for (Duration now = 1h; now < 24h * 365; now += 7h) {
    ASSERT_EQ(left_of(clock, now - now / 1000, now), 2s);
  }
}

TEST(CallerClock, ACallerWhoseClockStoodStillCanResetIt) {
  CallerClock clock;
  EXPECT_EQ(left_of(clock, 1s, 1h), 2s);
  EXPECT_EQ(left_of(clock, 2s, 2h), 0s);
  EXPECT_EQ(left_of(clock, 0s, 2h), 2s);
  EXPECT_EQ(left_of(clock, 3s, 2h + 1s), 2s);
}

TEST(Pacer, KeepsOutWhatThePeerTookAndProbesForMore) {
  Pacer pacer;
  const auto window_at = [&](TimePoint now) {
    size_t out = 0;
    while (out < 1000 && pacer.may_send(now, out)) {
      ++out;
    }
    return out;
  };
  const TimePoint start(1h);
  pacer.on_connection_ended(start, "reset");
  EXPECT_EQ(window_at(start), 1000U) << "one reset brings no pause";
  pacer.on_connection_ended(start, "reset");
  EXPECT_EQ(window_at(start), 0U);
  for (int round = 0; round < 2; ++round) {
    pacer.on_turned_away(start, 4, "busy");
    EXPECT_EQ(window_at(start), 4U);
    for (const size_t grown : {5, 7, 11}) {
      EXPECT_EQ(window_at(pacer.next_probe()), grown);
    }
  }
  pacer.end();
  EXPECT_EQ(window_at(start), 1000U);
}

TEST(RpcWire, AFailureIsShortenedBetweenCharactersAndANewCodeStaysAFailure) {
  std::string reason = "x";
  while (reason.size() < 10'000) {
    reason += "é";
  }
  const MessagePtr message =
      wire::make_failure(wire::kFailure, 1, 0, {.error = {static_cast<Errc>(9999), reason}});
  const Error error = wire::read_failure(*message).error;
  EXPECT_EQ(error.code(), Errc::application);
  EXPECT_EQ(error.message(), reason.substr(0, 4095));
}

TEST(RpcWire, APeersReasonStaysText) {
  const MessagePtr message =
      wire::make_failure(wire::kFailure, 1, 0, {.error = {Errc::io_error, "a\n\x1b[2J"}});
  EXPECT_EQ(wire::read_failure(*message).error.message(), "a\\x0a\\x1b[2J");
}

TEST(RpcWire, ARequestHasTheDocumentedBytes) {
  const wire::RequestHead head{.sent_at = 1, .time_left = 2, .repeated = 1};
  const MessagePtr message =
      wire::make_with_body(wire::kRequest, 0x0102, {.type = 0xabcd, .version = 3},
                           std::as_bytes(std::span(&head, 1)), as_bytes("hi"));
  EXPECT_EQ(message->type, 0xffe0);
  EXPECT_EQ(wire::kStreamAbort, 0xffe9);
  EXPECT_EQ(message->tid, 0xabcd'0000'0000'0102U);
  EXPECT_EQ(message->version, 3);
  EXPECT_EQ(message->front.to_string(), std::string("\1\0\0\0\0\0\0\0\2\0\0\0\0\0\0\200hi", 18));
}

TEST(WindowBudget, GivesAFloorAtOnceAndEqualPartsAsGrantedRoomIsUsed) {
  constexpr uint64_t kLimit = 8 << 20;
  WindowBudget budget(kLimit);
  std::optional<WindowBudget::Share> first(budget);
  EXPECT_EQ(first->adjust(1000, 0), 1000U);
  EXPECT_EQ(first->adjust(2 * kLimit, 0), kLimit);
  WindowBudget::Share second(budget);
  EXPECT_EQ(second.adjust(kLimit, 0), WindowBudget::kFloorBytes);
  EXPECT_EQ(first->adjust(kLimit, kLimit / 4 * 3), kLimit / 2);
  EXPECT_EQ(second.adjust(kLimit, 0), kLimit / 4);
  EXPECT_EQ(first->adjust(kLimit, 0), kLimit / 2);
  EXPECT_EQ(second.adjust(kLimit, 0), kLimit / 2);
  first.reset();
  EXPECT_EQ(second.adjust(kLimit, 0), kLimit);
}

TEST(StreamWindow, NeverOverrunsOrDeadlocksAsItIsResizedAndGrantsOvertakeEachOther) {
  std::mt19937 random(1);
  const Buffer bytes = Buffer::allocate(20'000);
  SendWindow writer;
  WindowBudget budget(UINT64_MAX);
  ReceiveWindow reader(5000, budget);
  reader.open();
  for (int round = 0; round < 2000; ++round) {
    std::vector<wire::Grant> grants;
    for (size_t changes = random() % 3 + 1; changes > 0; --changes) {
      reader.resize(random() % 30'000);
      if (const std::optional<wire::Grant> grant = reader.grant_due()) {
        reader.on_granted(grants.emplace_back(*grant));
      }
    }
    std::ranges::shuffle(grants, random);
    for (const wire::Grant& grant : grants) {
      writer.on_grant(grant);
    }
    while (const uint64_t size = writer.next_chunk(random() % bytes.size() + 1)) {
      writer.on_sent(size);
      ASSERT_TRUE(reader.push(bytes.slice(0, size)));
    }
    ASSERT_FALSE(reader.empty()) << "round " << round;
    while (!reader.empty()) {
      reader.pop();
    }
    reader.release();
  }
  EXPECT_FALSE(reader.push(Buffer::allocate(30'000)));
}

}  // namespace
}  // namespace msgr::detail
