#include "test/msgr/support/Pattern.h"

#include <cstring>

namespace msgr::test {

// Optimised and uninstrumented in every build, since tests fill many megabytes.
#if defined(__GNUC__) && !defined(__clang__)
__attribute__((optimize("O2")))
#endif
__attribute__((no_sanitize("address", "thread", "undefined"))) static void
fill_words(std::byte* out, size_t size, uint64_t state) {
  for (size_t at = 0; at < size; at += sizeof state) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    const uint64_t word = state ^ (state >> 32U);
    if (size - at >= sizeof word) {
      __builtin_memcpy(out + at, &word, sizeof word);
    } else {
      std::memcpy(out + at, &word, size - at);
    }
  }
}

void fill_pattern(MutableBytes bytes, uint64_t seed) {
  fill_words(bytes.data(), bytes.size(), seed);
}

Buffer pattern(size_t size, uint64_t seed) {
  Buffer buffer = Buffer::allocate(size);
  fill_pattern(buffer.bytes(), seed);
  return buffer;
}

}  // namespace msgr::test
