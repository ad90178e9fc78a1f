#pragma once

#include <cstdint>

namespace msgr::protocol {

/// How much others want the memory that a limit has given out.
struct Demand {
  bool awaited = false;  ///< The first in line does not fit.
  uint64_t holders = 0;
  uint64_t turns = 0;               ///< Grows whenever the line moves.
  uint64_t own_bytes = UINT64_MAX;  ///< What the message in question holds.
};

}  // namespace msgr::protocol
