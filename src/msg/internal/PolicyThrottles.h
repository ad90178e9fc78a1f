#pragma once

#include "msg/Policy.h"

namespace msgr {

constexpr Policy with_throttles(Policy policy, const Policy& limits) {
  policy.throttle_bytes = limits.throttle_bytes;
  policy.throttle_messages = limits.throttle_messages;
  policy.connection_throttle_bytes = limits.connection_throttle_bytes;
  policy.connection_throttle_messages = limits.connection_throttle_messages;
  return policy;
}

}  // namespace msgr
