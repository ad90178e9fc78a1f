#pragma once

#include <string>
#include <vector>

#include "msg/Error.h"

namespace msgr::ceph {

/// What to give connect_to() for each address in the option `mon_host`. Where only an address for
/// msgr1 is given, it is that host's usual port for msgr2.
Result<std::vector<std::string>> monitors_to_dial(std::string_view mon_host);

}  // namespace msgr::ceph
