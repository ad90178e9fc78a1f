#pragma once

#include <cstdint>

namespace msgr::test {

/// What the process has done so far, outside the verbs stand-in.
struct Reading {
  uint64_t allocations = 0;
  uint64_t locks = 0;
};

Reading read_meter();

}  // namespace msgr::test
