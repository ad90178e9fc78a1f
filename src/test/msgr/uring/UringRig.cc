#include "test/msgr/uring/UringRig.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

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
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    EXPECT_NO_THROW(body());
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace msgr::test
