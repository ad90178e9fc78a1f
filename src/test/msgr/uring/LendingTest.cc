// Zero-copy sends. On loopback too the kernel keeps lent pages until the peer has acknowledged
// them.

#include <unistd.h>

#include "test/msgr/uring/UringRig.h"

namespace msgr::test {
namespace {

constexpr uring::Tuning kPatient{.zero_copy = uring::ZeroCopy::always, .linger = kPatience};
constexpr uring::Tuning kImpatient{.zero_copy = uring::ZeroCopy::always,
                                   .linger = std::chrono::milliseconds(20)};

uint64_t lent_bytes(const Host& host) { return uring_metric(host.stack(), "zero_copy_bytes"); }

/// A sender whose peer reads nothing. Its memory is wiped on release, so bytes that the kernel
/// sends after that arrive wrong.
class UringFrozenPeer : public testing::Test {
 protected:
  Link send_until_full(Host& sender) {
    const Link link = link_up(sender, listener_);
    const Buffer memory = pattern(2_MiB, 1);
    link.accepted.set_receiving(false);
    link.accepted.expect(pattern(2_MiB, 1));
    link.dialled.send(memory.with_release([this, memory] {
      std::ranges::fill(memory.bytes(), std::byte{0});
      released = true;
    }));
    await_full(link.dialled);
    EXPECT_GT(lent_bytes(sender), 0U);
    return link;
  }

  std::atomic<bool> released = false;

 private:
  Host frozen_{posix_host("ms_tcp_rcvbuf=16K")};
  Listener& listener_ = frozen_.serve();
};

TEST_F(UringFrozenPeer, LentMemoryOutlivesItsSocketUntilThePeerHasIt) {
  Host sender(uring_host(kPatient));
  const Link link = send_until_full(sender);
  link.dialled.destroy();
  let_time_pass(sender.worker(), std::chrono::milliseconds(20));
  EXPECT_FALSE(released);
  link.accepted.set_receiving(true);
  ASSERT_TRUE(link.accepted.await_closed());
  EXPECT_EQ(link.accepted.reason().code(), Errc::end_of_stream);
  EXPECT_GE(link.accepted.received_bytes(), lent_bytes(sender));
  EXPECT_TRUE(eventually([&] { return released.load(); }));
}

TEST_F(UringFrozenPeer, AClosedSocketIsResetToGetItsMemoryBack) {
  Host sender(uring_host(kImpatient));
  const Link link = send_until_full(sender);
  link.dialled.destroy();
  ASSERT_TRUE(eventually([&] { return released.load(); }));
  link.accepted.set_receiving(true);
  ASSERT_TRUE(link.accepted.await_closed());
  EXPECT_EQ(link.accepted.reason().code(), Errc::connection_lost);
}

TEST_F(UringFrozenPeer, DrainingWaitsForTheMemoryAndNotForThePeer) {
  Probe* receiver = nullptr;
  {
    Host sender(uring_host(kImpatient));
    receiver = &send_until_full(sender).accepted;
  }
  EXPECT_TRUE(released);
  receiver->set_receiving(true);
  EXPECT_TRUE(receiver->await_closed());
}

TEST(UringZeroCopy, IsNotTriedWithinAHost) {
  Host host(uring_host());
  const Link link = link_up(host, host.serve());
  ASSERT_TRUE(transfer(link.dialled, link.accepted, pattern(1_MiB, 1)));
  EXPECT_EQ(lent_bytes(host), 0U);
}

TEST(UringZeroCopy, EndsOnceTheKernelReportsACopy) {
  Host host(uring_host({.zero_copy = uring::ZeroCopy::to_any_host}));
  const Link link = link_up(host, host.serve());
  std::atomic<bool> released = false;
  ASSERT_TRUE(transfer(link.dialled, link.accepted,
                       pattern(100_KiB, 1).with_release([&] { released = true; })));
  ASSERT_TRUE(eventually([&] { return released.load(); }));
  const uint64_t lent = lent_bytes(host);
  EXPECT_GT(lent, 0U);
  ASSERT_TRUE(transfer(link.dialled, link.accepted, pattern(1_MiB, 2)));
  EXPECT_EQ(lent_bytes(host), lent);
}

TEST(UringZeroCopy, GivesWayToCopiesAtTheLimitOnLockedMemory) {
  expect_in_child([] {
    constexpr uid_t kNobody = 65534;  // The limit does not bind root.
    ASSERT_TRUE(getuid() != 0 || setuid(kNobody) == 0);
    Host host(uring_host(kPatient));
    const Link link = link_up(host, host.serve());
    const rlimit one_page{kPageBytes, kPageBytes};
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &one_page), 0);
    EXPECT_TRUE(transfer(link.dialled, link.accepted, pattern(1_MiB, 1)));
    EXPECT_EQ(lent_bytes(host), 0U);
  });
}

}  // namespace
}  // namespace msgr::test
