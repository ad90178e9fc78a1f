#include "msg/config/Options.h"

namespace msgr {

std::span<const Option> auth_options() { return {}; }

}  // namespace msgr
