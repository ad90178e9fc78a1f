#pragma once

#include <thread>

#include "msg/os/Stripes.h"

namespace msgr::test {

/// A thread that counts as worker `index` while it runs `work`. Destroying it waits for the end.
inline std::jthread on_worker(size_t index, auto work) {
  return std::jthread([index, work] {
    ThreadStripe::become_worker(index);
    work();
  });
}

}  // namespace msgr::test
