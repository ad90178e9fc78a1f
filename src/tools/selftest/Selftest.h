#pragma once

#include <string>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

/// As the user wrote them.
struct SelftestArguments {
  ClientArguments client{.address = {}, .timeout = "10"};
  std::string seconds = "60";
  std::string size = "4M";
  bool json = false;
};

Error selftest(const CommonArguments& common, const SelftestArguments& arguments);

}  // namespace msgr::tool
