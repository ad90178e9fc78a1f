#pragma once

#include <cstdint>

#include "msg/Buffer.h"

namespace msgr::test {

/// Fills `bytes` with a sequence that depends on `seed` and does not repeat, so that a moved,
/// doubled or lost byte shows.
void fill_pattern(MutableBytes bytes, uint64_t seed);
Buffer pattern(size_t size, uint64_t seed);

}  // namespace msgr::test
