#include <gtest/gtest.h>
#include <sys/mman.h>

#include <random>

#include "msg/async/Registration.h"
#include "msg/async/Stack.h"
#include "msg/async/memory/BlockCache.h"
#include "msg/async/memory/Housekeeping.h"
#include "msg/internal/MessageAccess.h"
#include "test/msgr/support/Pattern.h"
#include "test/msgr/unit/OnWorker.h"

namespace msgr::test {
namespace {

/// Has only what every stack inherits.
class BareStack final : public NetworkStack {
  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& /*address*/) override {
    return Error(Errc::not_supported, "this stack has no sockets");
  }
  std::unique_ptr<ConnectedSocket> connect(Worker& /*worker*/,
                                           const DialOptions& /*options*/) override {
    return nullptr;
  }
};

TEST(BlockCache, EverySizeClassIsAlignedAndAsLargeAsAsked) {
  BareStack stack;
  for (size_t step = kPageBytes; step <= size_t{4} << 20U; step *= 2) {
    for (size_t size = step; size <= 8 * step; size += step) {
      for (const size_t asked : {size - 1, size, size + 1}) {
        const Buffer buffer = stack.allocate(asked);
        ASSERT_EQ(buffer.size(), asked);
        ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % kPageBytes, 0U);
        buffer.bytes().back() = std::byte{1};
      }
    }
  }
  EXPECT_TRUE(stack.allocate(0).empty());
  EXPECT_THROW(stack.allocate(SIZE_MAX), std::bad_alloc);
}

TEST(BlockCache, ABlockIsReusedOnlyAfterItsLastSlice) {
  BareStack stack;
  Buffer slice = stack.allocate(100'000).slice(0, 1);
  const std::byte* block = slice.data();
  EXPECT_NE(stack.allocate(100'000).data(), block);
  slice = {};
  EXPECT_EQ(stack.allocate(99'999).data(), block);
}

TEST(BlockCache, ABlockReturnsToTheWorkerThatTookItWhoeverDropsIt) {
  BareStack stack;
  Buffer lent;
  on_worker(0, [&] { lent = stack.allocate(4096); });
  const std::byte* block = std::exchange(lent, {}).data();
  on_worker(1, [&] { EXPECT_NE(stack.allocate(4096).data(), block); });
  on_worker(0, [&] { EXPECT_EQ(stack.allocate(4096).data(), block); });
}

TEST(BlockCache, AWorkersIdleBlocksAgeAndAreClearedLikeOthers) {
  const auto cache = std::make_shared<BlockCache>();
  cache->set_aged_by_owner(true);
  const auto use_a_block = [&] { on_worker(0, [&] { cache->allocate(4096); }); };
  use_a_block();
  EXPECT_TRUE(cache->clear());
  EXPECT_FALSE(cache->has_idle());
  use_a_block();
  for (int interval = 0; interval < 3; ++interval) {
    cache->age();
  }
  EXPECT_FALSE(cache->has_idle());
}

TEST(BlockCache, AWorkersBlockOutlivesTheStack) {
  Buffer kept;
  on_worker(0, [&] { kept = BareStack().allocate(4096); });
  fill_pattern(kept.bytes(), 1);
  EXPECT_EQ(kept.text(), pattern(4096, 1).text());
}

TEST(BlockCache, LiveBuffersNeverOverlapAndOutliveTheStack) {
  std::mt19937 random(4);
  std::vector<Buffer> live(32);
  {
    BareStack stack;
    for (int step = 0; step < 500; ++step) {
      const size_t slot = random() % live.size();
      live[slot] = stack.allocate(random() % 70'000);
      fill_pattern(live[slot].bytes(), slot);
    }
  }
  for (size_t slot = 0; slot < live.size(); ++slot) {
    EXPECT_TRUE(live[slot].text() == pattern(live[slot].size(), slot).text()) << slot;
  }
}

TEST(BlockCache, ABlockGoesWhenItHasBeenIdleForTwoWholeIntervals) {
  const auto cache = std::make_shared<BlockCache>();
  const auto leave_idle = [&](int intervals) {
    cache->allocate(5000);
    while (intervals-- > 0) {
      cache->age();
    }
    return cache->clear();
  };
  EXPECT_TRUE(leave_idle(2));
  EXPECT_FALSE(leave_idle(3));
}

TEST(BlockCache, TheSystemGetsThePagesOfABlockThatGoesThoughTheHeapKeepsThem) {
  const auto cache = std::make_shared<BlockCache>();
  // Too small for the heap to give it a mapping of its own, or to shrink when it is freed.
  Buffer block = cache->allocate(size_t{64} << 10U);
  fill_pattern(block.bytes(), 1);
  std::byte* middle = block.data() + block.size() / 2;
  const auto is_resident = [middle] {
    unsigned char state = 0;
    return mincore(middle, 1, &state) == 0 && (state & 1U) != 0;
  };
  block = {};
  ASSERT_TRUE(is_resident());
  for (int interval = 0; interval < 3; ++interval) {
    cache->age();
  }
  EXPECT_FALSE(is_resident());
}

TEST(TrimSchedule, ItWaitsForTheEndOfABurstButNotForEver) {
  constexpr size_t kMuch = size_t{100} << 20U;
  TrimSchedule schedule;
  EXPECT_FALSE(schedule.is_due(1000));
  EXPECT_FALSE(schedule.is_due(0)) << "too little";
  EXPECT_FALSE(schedule.is_due(kMuch));
  EXPECT_TRUE(schedule.is_due(kMuch / 10));
  EXPECT_FALSE(schedule.is_due(0));
  int trims = 0;
  for (int interval = 0; interval < 30; ++interval) {
    trims += schedule.is_due(kMuch) ? 1 : 0;
  }
  EXPECT_EQ(trims, 3);
}

MessagePtr weighed_with(Buffer data) {
  MessagePtr message = make_message(1);
  message->data = std::move(data);
  MessageAccess::weigh(*message);
  return message;
}

TEST(QueueCost, ABlockCountsWholeForItsSoleOwner) {
  BareStack stack;
  Buffer slice = stack.allocate(100'000).slice(0, 8);
  EXPECT_GT(queue_cost(*weighed_with(std::move(slice))), 100'000U);
  Buffer watched = stack.allocate(64).with_release([] {});
  EXPECT_GT(queue_cost(*weighed_with(std::move(watched))), 2 * kPageBytes);
}

TEST(QueueCost, ASmallBlockCountsWholeWhileItsSenderStillHasIt) {
  BareStack stack;
  const Buffer block = stack.allocate(64);
  EXPECT_GT(queue_cost(*weighed_with(block)), 2 * kPageBytes);
}

TEST(QueueCost, SlicesAndCopiesOfOneBlockCountLittleMoreThanTheirBytes) {
  constexpr size_t kMessages = 1000;
  BareStack stack;
  const uint64_t envelope = queue_cost(*make_message(1));
  for (const auto& [block_bytes, slice_bytes] :
       {std::pair<size_t, size_t>{64, 64}, {9'000'000, 1000}, {9'000'000, 9'000'000}}) {
    const Buffer block = stack.allocate(block_bytes);
    std::vector<MessagePtr> queue;
    uint64_t total = 0;
    while (queue.size() < kMessages) {
      total += queue_cost(*queue.emplace_back(weighed_with(block.slice(0, slice_bytes))));
    }
    EXPECT_LT(total, kMessages * (envelope + slice_bytes) * 6 / 5) << slice_bytes;
  }
}

TEST(QueueCost, ItStaysTheSameWhenOtherOwnersLetGo) {
  BareStack stack;
  Buffer block = stack.allocate(100'000);
  const MessagePtr message = weighed_with(block.slice(0, 8));
  const uint64_t cost = queue_cost(*message);
  block = {};
  EXPECT_EQ(queue_cost(*message), cost);
}

TEST(QueueCost, InlineSectionsCountOnce) {
  const MessagePtr message = MessageAccess::make(1000, 1000, 1000);
  EXPECT_GT(MessageAccess::weigh(*message), 3000 + sizeof(Message));
  EXPECT_LT(queue_cost(*message), 3100 + sizeof(Message));
}

struct TracedPin final : Registration::Pin {
  explicit TracedPin(std::string& out) : trace(out) {}
  ~TracedPin() override { trace += "unpin "; }
  std::string& trace;
};

TEST(Registration, SlicesCarryItAndEachDomainKeepsItsFirstPin) {
  std::string trace;
  const Buffer memory = Registration::attach(Buffer::allocate(64));
  Registration* registration = memory.slice(8, 8).with_release({}).registration();
  ASSERT_NE(registration, nullptr);
  EXPECT_EQ(registration->range().data(), memory.data());
  EXPECT_EQ(Buffer::allocate(64).registration(), nullptr);

  const int one = 0;
  const int other = 0;
  const Registration::Pin* pin = registration->add(&one, std::make_unique<TracedPin>(trace));
  EXPECT_EQ(registration->find(&one), pin);
  EXPECT_EQ(registration->find(&other), nullptr);
  EXPECT_EQ(registration->add(&one, std::make_unique<TracedPin>(trace)), pin);
}

TEST(Registration, PinsGoBeforeTheMemory) {
  std::string trace;
  Buffer memory =
      Registration::attach(Buffer::allocate(64).with_release([&] { trace += "release"; })).slice(1);
  memory.registration()->add(&trace, std::make_unique<TracedPin>(trace));
  EXPECT_EQ(trace, "");
  memory = {};
  EXPECT_EQ(trace, "unpin release");
}

}  // namespace
}  // namespace msgr::test
