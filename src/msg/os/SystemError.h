#pragma once

#include <string_view>

#include "msg/Error.h"

namespace msgr {

/// Error::from_errno(), followed by the usual remedy where there is one.
Error explain_errno(int number, std::string_view action);

}  // namespace msgr
