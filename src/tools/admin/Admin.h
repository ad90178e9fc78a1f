#pragma once

#include <string>
#include <vector>

#include "msg/Error.h"

namespace msgr::tool {

/// As the user wrote them.
struct AdminArguments {
  std::string path;
  std::vector<std::string> words;  ///< The command and its arguments.
  std::string messenger;
  std::string timeout = "10";
  bool json = false;
};

/// If the command line is that of `msgr admin`, takes out the words that are for the daemon. A
/// parser of flags would give a meaning to some, such as `-c` or `[a,b]`.
std::vector<std::string> take_admin_words(std::vector<const char*>& command_line);

Error admin(const AdminArguments& arguments);

}  // namespace msgr::tool
