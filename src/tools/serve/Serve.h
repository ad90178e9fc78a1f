#pragma once

#include <string>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

/// As the user wrote them.
struct ServeArguments {
  std::string bind;
  std::string policy = "stateless_server";
  std::string throttle_bytes = "0";
  std::string throttle_messages = "0";
  bool queued = false;
};

Error serve(const CommonArguments& common, const ServeArguments& arguments);

}  // namespace msgr::tool
