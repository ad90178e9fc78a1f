#include <gtest/gtest.h>

#include <random>

#include "msg/async/Registration.h"
#include "msg/async/Stack.h"
#include "test/msgr/support/Pattern.h"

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

TEST(PageCache, EverySizeClassIsAlignedAndAsLargeAsAsked) {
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

TEST(PageCache, ABlockIsReusedOnlyAfterItsLastSlice) {
  BareStack stack;
  Buffer slice = stack.allocate(100'000).slice(0, 1);
  const std::byte* block = slice.data();
  EXPECT_NE(stack.allocate(100'000).data(), block);
  slice = {};
  EXPECT_EQ(stack.allocate(99'999).data(), block);
}

TEST(PageCache, LiveBuffersNeverOverlapAndOutliveTheStack) {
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
