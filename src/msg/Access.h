#pragma once

#include <cstdint>

namespace msgr {

/// What a peer may do with memory that is exposed to it.
enum class Access : uint8_t { read = 1, write = 2, read_write = 3 };

constexpr bool allows(Access granted, Access wanted) {
  const auto bits = static_cast<unsigned>(wanted);
  return (static_cast<unsigned>(granted) & bits) == bits;
}

}  // namespace msgr
