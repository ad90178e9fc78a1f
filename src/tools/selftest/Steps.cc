#include "tools/selftest/Steps.h"

#include <numeric>

namespace msgr::tool {

std::vector<Step> selftest_steps(size_t bulk_bytes) {
  using enum Step::Operation;
  using enum Step::Source;
  // Every size, one at a time, so that some SEND ends exactly at the device's limit for inline.
  std::vector<size_t> tiny(256);
  std::iota(tiny.begin(), tiny.end(), 0);
  // Around a packet and a receive buffer.
  const std::vector<size_t> small = {256, 1000, 2047, 2048, 4095, 4096, 8000, 8192, 8193, 12001};
  const std::vector<size_t> large = {bulk_bytes, bulk_bytes / 2 + 1, bulk_bytes / 4 + 4097};
  const std::vector<size_t> mixed = {bulk_bytes, 1, 4097, bulk_bytes / 4 + 4097};
  return {
      {.name = "inline", .source = ordinary, .sizes = tiny, .times_round_trips = true},
      {.name = "send", .source = both, .depth = 32, .sizes = small},
      {.name = "bulk_registered", .depth = kBulkDepth, .sizes = large},
      {.name = "bulk_ordinary", .source = ordinary, .depth = kBulkDepth, .sizes = large},
      // Before the puts, while the server's region still holds its noise.
      {.name = "get", .operation = get, .depth = kBulkDepth, .sizes = mixed},
      {.name = "put", .operation = put, .depth = kBulkDepth, .sizes = mixed},
      {.name = "reconnect",
       .depth = 3,
       .sizes = {300, 5000, kMinBulkBytes - 1},
       .reconnects = true},
  };
}

}  // namespace msgr::tool
