#pragma once

#include <string>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

/// As the user wrote them.
struct BenchArguments {
  ClientArguments client{.address = {}, .timeout = "30"};
  std::string op = "send";
  std::string size = "4K";
  std::string depth = "64";
  std::string count = "10000";
  std::string connections = "1";
  bool verify = false;
  bool queued = false;
  bool json = false;
};

Error bench(const CommonArguments& common, const BenchArguments& arguments);

}  // namespace msgr::tool
