#include "msg/config/Options.h"

namespace msgr {

std::span<const Option> rdma_options() { return {}; }

}  // namespace msgr
