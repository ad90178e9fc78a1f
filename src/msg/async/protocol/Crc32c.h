#pragma once

#include <isa-l/crc.h>

#include <cstdint>

#include "msg/Buffer.h"

namespace msgr::protocol {

inline constexpr uint32_t kPreambleCrcSeed = 0;
inline constexpr uint32_t kSegmentCrcSeed = 0xffffffff;

/// CRC-32C as msgr2 has it: the seed is the register, and there is no final inversion.
inline uint32_t crc32c(uint32_t seed, Bytes bytes) {
  constexpr size_t kLongestCall = size_t{1} << 30U;  // ISA-L's length is an int.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  size_t left = bytes.size();
  for (; left > kLongestCall; left -= kLongestCall, data += kLongestCall) {
    seed = crc32_iscsi(data, kLongestCall, seed);
  }
  return left == 0 ? seed : crc32_iscsi(data, static_cast<int>(left), seed);
}

}  // namespace msgr::protocol
