#include "test/msgr/uring/Rig.h"

#include <unistd.h>

#include <iostream>

#include "msg/async/posix/PosixStack.h"

namespace msgr::test {

HostOptions uring_host(const uring::Tuning& tuning, std::string options) {
  return {.options = std::move(options), .factory = [tuning](const StackContext& context) {
            return make_tuned_uring_stack(context, tuning);
          }};
}

HostOptions posix_host(std::string options) {
  return {.options = std::move(options), .factory = make_posix_stack};
}

std::vector<Link> link_up_many(Host& client, Listener& listener, size_t count) {
  std::vector<Link> links;
  links.reserve(count);
  while (links.size() < count) {
    links.push_back(link_up(client, listener));
  }
  return links;
}

testing::AssertionResult send_all_at_once(const std::vector<Link>& links, const Buffer& bytes) {
  std::vector<size_t> totals;
  run_on(links.front().accepted.worker(), [&] {
    for (const Link& link : links) {
      totals.push_back(link.accepted.received_bytes() + bytes.size());
      link.accepted.expect(bytes);
      link.dialled.send(bytes);
    }
  });
  for (size_t index = 0; index < links.size(); ++index) {
    if (!links[index].accepted.await_received(totals[index])) {
      return testing::AssertionFailure() << "link " << index << " did not get its bytes";
    }
  }
  return testing::AssertionSuccess();
}

void await_full(Probe& sender) {
  size_t taken = 0;
  do {
    taken = sender.taken_bytes();
    let_time_pass(sender.worker(), std::chrono::milliseconds(20));
  } while (sender.taken_bytes() != taken);
}

void expect_in_child(const std::function<void()>& body) {
  const auto run = [&body] {
    body();
    // The child prints no failure by itself.
    const testing::TestResult& result =
        *testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int part = 0; part < result.total_part_count(); ++part) {
      std::cerr << result.GetTestPartResult(part);
    }
    _exit(result.Failed() ? 1 : 0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "");
}

}  // namespace msgr::test
