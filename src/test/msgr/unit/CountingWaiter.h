#pragma once

#include "msg/async/dispatch/WaitLine.h"

namespace msgr::test {

struct CountingWaiter final : RoomWaiter {
  void wake() override { ++wakes; }
  int wakes = 0;
};

}  // namespace msgr::test
