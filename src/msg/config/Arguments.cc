#include <algorithm>

#include "msg/Config.h"
#include "msg/config/OptionNames.h"

namespace msgr {
namespace {

/// An unknown `ms_*` is taken, so that the error can give the nearest name. A built-in option such
/// as `mon_host` is not, since the program may have a flag of its own by that name.
bool is_for_library(const OptionTable& table, std::string_view flag) {
  const std::string name = canonical_name(flag);
  return name == "keyring" || name.starts_with("ms_") ||
         (name.starts_with("auth_") && table.find(name) != nullptr) ||
         std::ranges::count(table.declared(), name, &Option::name) > 0;
}

Error lacks_value(std::string_view flag) {
  return {Errc::invalid_argument, printable(flag) + " needs a value"};
}

}  // namespace

Result<Arguments> Arguments::parse(int argc, const char* const* argv) {
  return parse(argc, argv, {});
}

Result<Arguments> Arguments::parse(int argc, const char* const* argv, const OptionTable& table) {
  Arguments parsed{.option_table = table};
  for (int i = 1; i < argc; ++i) {
    const std::string_view word = argv[i];
    if (word == "--") {
      parsed.rest.insert(parsed.rest.end(), argv + i, argv + argc);
      break;
    }
    const std::string_view flag = word.substr(0, word.find('='));
    if (word != "-c" && !(flag.starts_with("--") && is_for_library(table, flag.substr(2)))) {
      parsed.rest.emplace_back(word);
      continue;
    }
    const bool joined = flag.size() < word.size();
    if (!joined && (i + 1 == argc || std::string_view(argv[i + 1]).starts_with("--"))) {
      return lacks_value(flag);
    }
    const std::string_view value = joined ? word.substr(flag.size() + 1) : argv[++i];
    if (flag == "-c") {
      if (value.empty()) {
        return lacks_value(flag);
      }
      parsed.config_path = value;
    } else if (Error error = Config(table).set(flag.substr(2), value)) {
      return error;
    } else {
      parsed.options.emplace_back(flag.substr(2), value);
    }
  }
  return parsed;
}

}  // namespace msgr
