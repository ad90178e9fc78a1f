#include "msg/internal/Text.h"

#include <boost/algorithm/string/case_conv.hpp>

namespace msgr {

std::string lower_case(std::string_view text) {
  return boost::to_lower_copy(std::string(text), std::locale::classic());
}

}  // namespace msgr
