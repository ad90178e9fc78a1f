#pragma once

#include <string>

#include "msg/Error.h"

namespace msgr::tool {

/// As the user wrote them.
struct StatsArguments {
  std::string path;
  std::string connections = "100";
  bool watch = false;
  bool json = false;
  bool prometheus = false;
};

Error show_stats(const StatsArguments& arguments);

}  // namespace msgr::tool
