#pragma once

#include <isa-l/crc.h>

#include <cstdint>

#include "msg/Buffer.h"

namespace msgr::protocol {

inline constexpr uint32_t kPreambleCrcSeed = 0;
inline constexpr uint32_t kSegmentCrcSeed = 0xffffffff;
inline constexpr size_t kLongestShortCrc = size_t{1} << 30U;  // ISA-L's length is an int.

/// As crc32c(), for at most kLongestShortCrc bytes.
[[gnu::always_inline]] inline uint32_t short_crc32c(uint32_t seed, Bytes bytes) {
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  return bytes.empty() ? seed : crc32_iscsi(data, static_cast<int>(bytes.size()), seed);
}

/// CRC-32C as msgr2 has it: the seed is the register, and there is no final inversion.
inline uint32_t crc32c(uint32_t seed, Bytes bytes) {
  for (; bytes.size() > kLongestShortCrc; bytes = bytes.subspan(kLongestShortCrc)) {
    seed = short_crc32c(seed, bytes.first(kLongestShortCrc));
  }
  return short_crc32c(seed, bytes);
}

}  // namespace msgr::protocol
