#include "msg/Config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "msg/Log.h"
#include "msg/config/Options.h"
#include "msg/config/Values.h"

namespace msgr {
namespace {

std::string canonical_name(std::string_view name) {
  std::string canonical;
  for (const char letter : lower_case(trimmed(name))) {
    if (letter != '-' && letter != ' ' && letter != '\t' && letter != '_') {
      canonical += letter;
    } else if (!canonical.ends_with('_')) {
      canonical += '_';
    }
  }
  return canonical;
}

const Option* find_option(std::string_view name) {
  const std::string canonical = canonical_name(name);
  for (const auto part : {messenger_options(), rdma_options(), auth_options()}) {
    if (const auto found = std::ranges::find(part, canonical, &Option::name); found != part.end()) {
      return &*found;
    }
  }
  return nullptr;
}

const Option& known_option(std::string_view name) {
  const Option* option = find_option(name);
  if (option == nullptr) {
    throw std::invalid_argument("there is no option " + printable(name));
  }
  return *option;
}

void require_type(std::string_view name, Option::Type type) {
  if (known_option(name).type != type) {
    throw std::invalid_argument("the option " + printable(name) + " has another type");
  }
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replace = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replace, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

std::string_view nearest_name(std::string_view name) {
  const std::string canonical = canonical_name(name.substr(0, 100));
  return std::ranges::min(
             Config::options(), {},
             [&](const Option& option) { return edit_distance(canonical, option.name); })
      .name;
}

/// The value as a number in the unit of the option's range, if it is one.
std::optional<double> magnitude(const Option& option, std::string_view value) {
  if (option.type == Option::Type::size) {
    const Result<uint64_t> bytes = parse_size(value);
    return bytes ? std::optional(static_cast<double>(*bytes)) : std::nullopt;
  }
  if (option.type == Option::Type::duration) {
    const Result<Duration> time = parse_duration(value);
    return time ? std::optional(std::chrono::duration<double>(*time).count()) : std::nullopt;
  }
  return option.type == Option::Type::real || read_integer(value) ? read_real(value) : std::nullopt;
}

bool is_allowed(const Option& option, std::string_view value) {
  if (option.type == Option::Type::boolean) {
    return read_bool(value).has_value();
  }
  if (option.type == Option::Type::text) {
    return option.choices.empty() ||
           (value.find(' ') == std::string_view::npos &&
            fmt::format(" {} ", option.choices).find(fmt::format(" {} ", value)) !=
                std::string::npos);
  }
  const std::optional<double> number = magnitude(option, value);
  return number && *number >= option.min && *number <= option.max;
}

std::string what_is_allowed(const Option& option) {
  const std::string range = std::isinf(option.max)
                                ? fmt::format("at least {}", option.min)
                                : fmt::format("from {} to {}", option.min, option.max);
  switch (option.type) {
    case Option::Type::boolean:
      return "true or false";
    case Option::Type::integer:
      return "a whole number, " + range;
    case Option::Type::size:
      return "a size such as 128K or 4Mi, " + range + " bytes";
    case Option::Type::duration:
      return "a duration such as 10 or 500ms, " + range + " seconds";
    case Option::Type::real:
      return "a number " + range;
    case Option::Type::text:
      break;
  }
  return fmt::format("one of: {}", option.choices);
}

}  // namespace

std::vector<Option> Config::options() {
  std::vector<Option> all;
  for (const auto part : {messenger_options(), rdma_options(), auth_options()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  std::ranges::sort(all, {}, &Option::name);
  return all;
}

Error Config::set(std::string_view name, std::string_view value, std::string_view source) {
  const Option* option = find_option(name);
  if (option == nullptr) {
    return {Errc::invalid_argument, fmt::format("there is no option '{}'; the nearest name is {}",
                                                printable(name), nearest_name(name))};
  }
  std::string text =
      option->choices.empty() ? std::string(trimmed(value)) : lower_case(trimmed(value));
  if (!is_allowed(*option, text)) {
    return {Errc::invalid_argument, fmt::format("{} cannot be '{}'; it must be {}", option->name,
                                                printable(value), what_is_allowed(*option))};
  }
  settings_[option->name] = {std::move(text), std::string(source)};
  return {};
}

std::string Config::get(std::string_view name) const {
  const Option& option = known_option(name);
  const auto found = settings_.find(option.name);
  return found == settings_.end() ? std::string(option.default_value) : found->second.value;
}

bool Config::get_bool(std::string_view name) const {
  require_type(name, Option::Type::boolean);
  return read_bool(get(name)).value();
}

uint64_t Config::get_uint(std::string_view name) const {
  if (known_option(name).type != Option::Type::size) {
    require_type(name, Option::Type::integer);
  }
  return *parse_size(get(name));
}

Duration Config::get_duration(std::string_view name) const {
  require_type(name, Option::Type::duration);
  return *parse_duration(get(name));
}

double Config::get_real(std::string_view name) const {
  require_type(name, Option::Type::real);
  return read_real(get(name)).value();
}

bool Config::is_set(std::string_view name) const {
  return settings_.contains(known_option(name).name);
}

std::string Config::source(std::string_view name) const {
  const auto found = settings_.find(known_option(name).name);
  return found == settings_.end() ? "default" : found->second.source;
}

}  // namespace msgr
