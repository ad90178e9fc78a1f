#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "msg/async/Candidate.h"
#include "msg/async/select/PathHistory.h"

namespace msgr::selection {

/// An entry of `ms_async_auto_stacks` that comes before the TCP stack.
struct Choice {
  std::string name{};
  /// Null if the stack could not be made, and `why_unavailable` then says why.
  Candidate* candidate = nullptr;
  std::string why_unavailable{};
  CandidateTraits traits{};
  /// Only where there is a candidate, and a fallback from it.
  std::unique_ptr<PathHistory> history{};
};

/// What the workers of one stack share. Once it is filled, every part is constant or thread-safe.
struct Choices {
  explicit Choices(const StackContext& context)
      : log(context.log),
        handshake_timeout(context.config.get_duration("ms_connection_ready_timeout")) {}

  /// Fills it by `ms_async_auto_stacks`, with stacks from `context.stacks`.
  Error read_list(const StackContext& context);

  const Logger log;
  const Duration handshake_timeout;
  /// The best first.
  std::vector<Choice> list;
  /// The candidates' stacks. Empty for a single candidate, whose stack owns these choices.
  std::vector<std::shared_ptr<NetworkStack>> stacks;
  /// The first of them that prefers its own memory, or else `tcp`.
  std::shared_ptr<NetworkStack> allocator;
  /// It carries the channels, and is the fallback.
  std::shared_ptr<NetworkStack> tcp;
  /// False under a single candidate's own `ms_type`, which is then the name of its choice.
  bool falls_back = true;
  std::atomic<uint64_t> copied_bytes = 0;
};

/// The text of SocketInfo::stack_reason. It names the stacks only if their reasons differ.
std::string summarise(const std::vector<SkippedStack>& skipped);

}  // namespace msgr::selection
