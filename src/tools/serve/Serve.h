#pragma once

#include <string>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

/// As the user wrote them.
struct ServeArguments {
  std::string bind;
  std::string policy = "stateless_server";
  bool queued = false;
};

Error serve(const CommonArguments& common, const ServeArguments& arguments);

}  // namespace msgr::tool
