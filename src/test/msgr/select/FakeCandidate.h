#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "msg/async/Candidate.h"

namespace msgr::test {

/// A candidate that a test controls and watches. Its hello is the prefix, then `p` for a probe or
/// `c`. The answer is the prefix, then `y` or `n`. After that the channel itself is the transport.
/// It uses only installed headers, and must outlive its stacks.
struct FakeCandidate {
  explicit FakeCandidate(const std::string& stack_name)
      : name(stack_name), traits{.hello_prefix = "msgr-" + stack_name} {}

  StackFactory factory();

  const std::string name;
  CandidateTraits traits;

  std::atomic<bool> bad_options = false;
  std::atomic<bool> host_unfit = false;
  std::atomic<bool> peer_too_far = false;
  std::atomic<bool> fails_at_once = false;  ///< Within dial().
  std::atomic<bool> refuses = false;        ///< As the listener.
  std::atomic<bool> breaks = false;         ///< A dialled socket's path dies when it next sends.
  std::atomic<bool> finishes_late = false;  ///< A dial succeeds in the turn in which it times out.

  std::atomic<bool> destroyed_within_done = false;  ///< The socket of such a dial was.
  std::atomic<int> dials = 0;                       ///< Probes included.
  std::atomic<int> probes = 0;
  std::atomic<int> peer_checks = 0;
  std::atomic<int> watches = 0;  ///< Calls of watch_for_better_path().
  std::atomic<int> accepts = 0;
  std::atomic<int> allocations = 0;
  std::atomic<int> pins = 0;
  std::atomic<int> drains = 0;
};

}  // namespace msgr::test
