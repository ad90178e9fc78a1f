#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>

#include "msg/Config.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {
namespace {

constexpr std::string_view kTableHead =
    "| Option | Default | Allowed | A change needs | Meaning |\n|-|-|-|-|-|\n";

std::string options_table() {
  std::string table(kTableHead);
  for (const Option& option : Config::options()) {
    const std::string fallback =
        option.default_value.empty() ? "" : fmt::format("`{}`", option.default_value);
    table += fmt::format("| `{}` | {} | {} | {} | {} |\n", option.name, fallback, option.allowed(),
                         option.reconfigurable ? "**`reconfigure()`**" : "a restart", option.help);
  }
  return table;
}

TEST(OptionsPage, EndsWithTheTableOfOptions) {
  const std::string page = read_file(MSGR_OPTIONS_PAGE);
  const std::string fresh = page.substr(0, page.find(kTableHead)) + options_table();
  if (page != fresh) {
    std::ofstream(MSGR_FRESH_OPTIONS_PAGE) << fresh;
    FAIL() << "The options have changed. To bring their page up to date:\n"
           << "cp " MSGR_FRESH_OPTIONS_PAGE " " MSGR_OPTIONS_PAGE;
  }
}

}  // namespace
}  // namespace msgr::test
