#include "msg/Config.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "msg/Log.h"
#include "msg/config/Names.h"
#include "msg/config/Options.h"
#include "msg/config/Values.h"

namespace msgr {
namespace {

const Option& known_option(std::string_view name) {
  const Option* option = Config::find_option(name);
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

/// A bound of the option's range, as a user would write it.
std::string bound_in_words(const Option& option, double bound) {
  if (option.type == Option::Type::size) {
    for (const auto& [bytes, unit] : {std::pair(kGiB, 'G'), {kMiB, 'M'}, {kKiB, 'K'}}) {
      if (bound > 0 && std::fmod(bound, bytes) == 0) {
        return fmt::format("{}{}", bound / bytes, unit);
      }
    }
  }
  if (option.type == Option::Type::duration) {
    constexpr double kDay = 86400;
    return bound >= kDay ? fmt::format("{}d", bound / kDay) : fmt::format("{}s", bound);
  }
  return fmt::format("{}", bound);
}

std::string range_in_words(const Option& option) {
  const std::string min = bound_in_words(option, option.min);
  if (std::isinf(option.max)) {
    return option.min == 0 ? "" : ", at least " + min;
  }
  return fmt::format(", from {} to {}", min, bound_in_words(option, option.max));
}

/// The units, for someone who got them wrong.
std::string_view examples(Option::Type type) {
  if (type == Option::Type::size) {
    return " (write bytes as in 4096, 128K or 4Mi)";
  }
  return type == Option::Type::duration ? " (write seconds as in 10, 0.2, 500ms or 5m)" : "";
}

/// To ask for cephx everywhere is to ask for keys, and between msgr's ends only psk proves those.
std::string with_psk_for_cephx(std::string_view methods) {
  const std::vector<std::string> words = list_words(methods);
  std::string result;
  for (const std::string& word : words) {
    result += result.empty() ? "" : " ";
    result += word == "cephx" && std::ranges::count(words, "psk") == 0 ? "psk cephx" : word;
  }
  return result;
}

/// Whether a value's source has the form PATH:LINE.
bool is_line_of_file(std::string_view source) {
  const size_t colon = source.rfind(':');
  return colon != std::string_view::npos && read_integer(source.substr(colon + 1));
}

}  // namespace

std::string Option::allowed() const {
  switch (type) {
    case Type::boolean:
      return "true or false";
    case Type::integer:
      return "a whole number" + range_in_words(*this);
    case Type::size:
      return "a size" + range_in_words(*this);
    case Type::duration:
      return "a duration" + range_in_words(*this);
    case Type::real:
      return "a number" + range_in_words(*this);
    case Type::text:
      break;
  }
  return choices.empty() ? "text" : fmt::format("one of: {}", choices);
}

const Option* Config::find_option(std::string_view name) {
  const std::string canonical = canonical_name(name);
  for (const auto part : {messenger_options(), rdma_options(), auth_options(), cluster_options()}) {
    if (const auto found = std::ranges::find(part, canonical, &Option::name); found != part.end()) {
      return &*found;
    }
  }
  return nullptr;
}

std::vector<Option> Config::options() {
  std::vector<Option> all;
  for (const auto part : {messenger_options(), rdma_options(), auth_options(), cluster_options()}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  std::ranges::sort(all, {}, &Option::name);
  return all;
}

Error Config::set(std::string_view name, std::string_view value, std::string_view source) {
  const Option* option = find_option(name);
  if (option == nullptr) {
    return {Errc::invalid_argument, fmt::format("there is no option '{}'; the nearest name is {}",
                                                printable(name), nearest_option(name))};
  }
  std::string text =
      option->choices.empty() ? std::string(trimmed(value)) : lower_case(trimmed(value));
  if (!is_allowed(*option, text)) {
    return {Errc::invalid_argument,
            fmt::format("{} cannot be '{}'; it must be {}{}", option->name, printable(value),
                        option->allowed(), examples(option->type))};
  }
  if (option->name == "auth_supported" && !text.empty()) {
    for (const std::string_view each : kMethodOptions) {
      settings_[each] = {with_psk_for_cephx(text), std::string(source)};
    }
  }
  if (option->name == "keyring" && !text.empty() && !is_line_of_file(source)) {
    // Whoever gives a keyring means it to be used, whatever a shared file allows.
    const std::string place = this->source("auth_supported");
    if (is_line_of_file(place) &&
        std::ranges::count(list_words(get("auth_supported")), "none") > 0) {
      std::erase_if(settings_, [&](const auto& setting) {
        return setting.second.source == place && setting.first.starts_with("auth_");
      });
    }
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
