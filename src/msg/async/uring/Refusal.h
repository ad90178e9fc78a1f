#pragma once

#include <string_view>

#include "msg/Error.h"

namespace msgr::uring {

/// Says why the kernel answered `call` with the errno `number`, and what to do about it. The code
/// is never Errc::invalid_argument, so `async+auto` moves on.
Error explain_refusal(int number, std::string_view call);

}  // namespace msgr::uring
