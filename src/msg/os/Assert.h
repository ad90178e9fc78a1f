#pragma once

#include <cstdio>
#include <cstdlib>

namespace msgr {

[[noreturn]] inline void assertion_failed(const char* condition, const char* file, int line) {
  std::fprintf(stderr, "msgr: bug at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace msgr

/// For the library's own bugs, never for what a peer or a device does. Active in every build.
#define MSGR_ASSERT(condition) \
  ((condition) ? void() : ::msgr::assertion_failed(#condition, __FILE__, __LINE__))
