#pragma once

#include <sys/random.h>

#include <cstdint>
#include <random>

namespace msgr {

/// From the kernel, so that one cookie does not give away the next, and a fork repeats none.
inline uint64_t kernel_random() {
  uint64_t value = 0;
  if (getrandom(&value, sizeof value, GRND_NONBLOCK) != sizeof value) {
    std::random_device device;
    value = uint64_t{device()} << 32U | device();
  }
  return value;
}

}  // namespace msgr
