#include <array>

#include "msg/config/Options.h"

namespace msgr {

std::span<const Option> cluster_options() {
  static constexpr auto kTable = std::to_array<Option>({
      {"mon_host", Option::Type::text, "",
       "The monitors' addresses, with spaces or commas between them, for msgr ping."},
  });
  return kTable;
}

}  // namespace msgr
