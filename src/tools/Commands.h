#pragma once

// The subcommands that have no folder of their own, and their arguments as the user wrote them.

#include <string>
#include <vector>

#include "tools/common/CommonArguments.h"

namespace msgr::tool {

struct PingArguments {
  ClientArguments client{.address = {}, .timeout = "10"};
  std::string count = "3";
};

Error ping(const CommonArguments& common, const PingArguments& arguments);
/// With `export_only`, prints the key that `name` has in place of making one.
Error keygen(const CommonArguments& common, const std::string& name, bool export_only);
Error show_devices(bool json);
/// `stack_types` may name stacks that only a daemon has, which are then taken on trust.
Error show_config(const CommonArguments& common, const std::vector<std::string>& stack_types,
                  bool json);

}  // namespace msgr::tool
