#pragma once

#include "msg/async/Waiter.h"

namespace msgr::test {

struct CountingWaiter final : Waiter {
  void wake() override { ++wakes; }
  int wakes = 0;
};

}  // namespace msgr::test
