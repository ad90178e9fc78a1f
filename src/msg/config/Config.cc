#include "msg/Config.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "msg/Log.h"
#include "msg/config/OptionNames.h"
#include "msg/config/Options.h"
#include "msg/config/Values.h"

namespace msgr {
namespace {

const Option& known_option(const OptionTable& table, std::string_view name) {
  const Option* option = table.find(name);
  if (option == nullptr) {
    throw std::invalid_argument("there is no option " + printable(name) +
                                "; if it is not the library's, declare it in this Config's table");
  }
  return *option;
}

std::string typed_value(const Config& config, std::string_view name,
                        std::initializer_list<Option::Type> types) {
  const Option& option = known_option(config.option_table(), name);
  if (std::ranges::count(types, option.type) == 0) {
    throw std::invalid_argument(fmt::format("the option {} has another type", option.name));
  }
  return config.get(name);
}

/// A ceph.conf that asks for cephx wants keys to be checked. Between two msgr peers only psk can do
/// that, so it is added.
std::string with_psk_for_cephx(std::string_view methods) {
  std::vector<std::string> words = list_words(methods);
  if (std::ranges::count(words, "psk") == 0) {
    std::ranges::replace(words, std::string("cephx"), "psk cephx");
  }
  return fmt::to_string(fmt::join(words, " "));
}

/// Whether a value's source has the form PATH:LINE.
bool is_line_of_file(std::string_view source) {
  const size_t colon = source.rfind(':');
  return colon != std::string_view::npos && read_integer(source.substr(colon + 1));
}

}  // namespace

Error Config::set(std::string_view name, std::string_view value, std::string_view source) {
  const Option* option = table_.find(name);
  if (option == nullptr) {
    return {Errc::invalid_argument, fmt::format("there is no option '{}'; the nearest name is {}",
                                                printable(name), nearest_option(table_, name))};
  }
  const Result<std::string> checked = checked_value(*option, value);
  if (!checked) {
    return checked.error();
  }
  const std::string& text = *checked;
  if (option->name == "auth_supported" && !text.empty()) {
    for (const std::string_view each : kMethodOptions) {
      settings_[each] = {with_psk_for_cephx(text), std::string(source)};
    }
  }
  if (option->name == "keyring" && !text.empty() && !is_line_of_file(source)) {
    // A keyring from a flag, a variable or the program is meant to be used. So it cancels an
    // auth_supported in the file that allows none.
    const std::string place = this->source("auth_supported");
    if (is_line_of_file(place) &&
        std::ranges::count(list_words(get("auth_supported")), "none") > 0) {
      std::erase_if(settings_, [&](const auto& setting) {
        return setting.second.source == place && setting.first.starts_with("auth_");
      });
    }
  }
  settings_[option->name] = {text, std::string(source)};
  return {};
}

std::string Config::get(std::string_view name) const {
  const Option& option = known_option(table_, name);
  const auto found = settings_.find(option.name);
  return found == settings_.end() ? std::string(option.default_value) : found->second.value;
}

bool Config::get_bool(std::string_view name) const {
  return read_bool(typed_value(*this, name, {Option::Type::boolean})).value();
}

uint64_t Config::get_uint(std::string_view name) const {
  const std::string value = typed_value(*this, name, {Option::Type::integer, Option::Type::size});
  const Result<uint64_t> number = parse_size(value);
  return number ? *number : number_for_word(known_option(table_, name).name, value).value();
}

Duration Config::get_duration(std::string_view name) const {
  return *parse_duration(typed_value(*this, name, {Option::Type::duration}));
}

double Config::get_real(std::string_view name) const {
  return read_real(typed_value(*this, name, {Option::Type::real})).value();
}

bool Config::is_set(std::string_view name) const {
  return settings_.contains(known_option(table_, name).name);
}

std::string Config::source(std::string_view name) const {
  const auto found = settings_.find(known_option(table_, name).name);
  return found == settings_.end() ? "default" : found->second.source;
}

}  // namespace msgr
