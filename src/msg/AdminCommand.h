#pragma once

#include <functional>
#include <string>
#include <vector>

#include "msg/Error.h"

namespace msgr {

/// A command of the application's, for `msgr admin`.
struct AdminCommand {
  std::string name{};
  std::string help{};
  /// Gets the words after the name, and returns the text to show.
  std::function<Result<std::string>(const std::vector<std::string>& arguments)> run{};
};

}  // namespace msgr
