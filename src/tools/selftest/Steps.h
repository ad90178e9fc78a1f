#pragma once

#include <string_view>
#include <vector>

namespace msgr::tool {

/// Traffic that takes one path through the stack.
struct Step {
  enum class Operation { echo, put, get };
  /// Where the bytes are sent from. With `both`, passes through the sizes take turns.
  enum class Source { registered, ordinary, both };

  std::string_view name;
  Operation operation = Operation::echo;
  Source source = Source::registered;
  size_t depth = 1;
  /// Taken in turn. However short its time, a step sends each from each source.
  std::vector<size_t> sizes{};
  bool times_round_trips = false;
  /// Each pass through the sizes is on a new connection.
  bool reconnects = false;
};

/// The depth of the steps that move large payloads.
inline constexpr size_t kBulkDepth = 4;
/// With less, their smaller payloads would not count as large.
inline constexpr size_t kMinBulkBytes = 256 << 10;

/// `bulk_bytes` is the largest payload.
std::vector<Step> selftest_steps(size_t bulk_bytes);

}  // namespace msgr::tool
