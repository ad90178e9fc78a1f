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

struct KeygenArguments {
  enum class Action { add, rotate, import, switch_over, retire, cancel };

  std::string name;
  Action action = Action::add;
  bool export_only = false;
  std::string import_path;
  std::string key_type;  ///< Empty if it was not given.
};

Error ping(const CommonArguments& common, const PingArguments& arguments);
Error keygen(const CommonArguments& common, const KeygenArguments& arguments);
Error show_devices(bool json);
/// `stack_types` may name stacks that only a daemon has, which are then taken on trust.
Error show_config(const CommonArguments& common, const std::vector<std::string>& stack_types,
                  bool json);

}  // namespace msgr::tool
