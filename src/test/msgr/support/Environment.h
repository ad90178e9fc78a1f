#pragma once

// What a run of a suite is aimed at. One program serves every stack, so no test is ever skipped.

#include <chrono>
#include <functional>
#include <string>

#include "msg/Address.h"
#include "msg/Config.h"

namespace msgr::test {

/// $MSGR_TEST_STACK, or `async+posix`.
std::string stack_under_test();

/// `ms_type` from stack_under_test(), then the `name=value` words of $MSGR_TEST_OPTIONS and of
/// `options`. They may set the declared options of `table`. Throws if one is wrong.
Config test_config(std::string_view options = {}, const OptionTable& table = {});

/// $MSGR_TEST_IP or 127.0.0.1, and $MSGR_TEST_IP6 or ::1, with port 0.
SocketAddress test_ip();
SocketAddress test_ip6();
/// test_ip() with a free port that no other test is given while this process lives. A port that
/// the kernel chose may go to another process as soon as it is closed.
SocketAddress private_test_address();

/// Long enough for an emulated guest on a busy machine; only a failing test waits this long.
inline constexpr std::chrono::seconds kPatience{120};

/// Polls until `condition` holds. Returns false if it has not within `patience`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition,
                              std::chrono::milliseconds patience = kPatience);

}  // namespace msgr::test
