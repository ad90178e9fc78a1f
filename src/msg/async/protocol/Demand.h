#pragma once

#include <cstdint>

namespace msgr::protocol {

/// How badly other connections need the memory that a throttle has given to arriving messages.
struct Demand {
  bool awaited = false;             ///< A connection waits, and its message does not fit.
  uint64_t holders = 0;             ///< The number of messages that hold memory.
  uint64_t turns = 0;               ///< How many waiting connections have been admitted so far.
  uint64_t own_bytes = UINT64_MAX;  ///< What the asking connection's message holds.
};

}  // namespace msgr::protocol
