#pragma once

#include <string_view>

#include "msg/Address.h"

namespace msgr::tool {

/// As parse_address_list(), but a host may be a name. Of a name's addresses the first IPv4 one is
/// taken, or else the first IPv6 one.
Result<AddressList> resolve_addresses(std::string_view text);

}  // namespace msgr::tool
