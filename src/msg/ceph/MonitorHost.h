#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "msg/Error.h"

namespace msgr {

/// The monitors in a value of the option `mon_host`, each as it is written. Blanks, commas and
/// semicolons part them, except within brackets.
MSGR_API std::vector<std::string> split_mon_host(std::string_view text);

/// What to give connect_to() for each address in a value of `mon_host`. Where only an address for
/// msgr1 is given, it is that host's usual port for msgr2.
MSGR_API Result<std::vector<std::string>> monitors_to_dial(std::string_view mon_host);

}  // namespace msgr
