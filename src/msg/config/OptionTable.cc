// Which options there are, and which values each allows.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "msg/Config.h"
#include "msg/config/OptionNames.h"
#include "msg/config/Options.h"
#include "msg/config/Values.h"
#include "msg/internal/Text.h"

namespace msgr {
namespace {

struct NumberWord {
  std::string_view option;
  std::string_view word;
  uint64_t number;
};

constexpr auto kNumberWords = std::to_array<NumberWord>(
    {{"ms_async_rdma_roce_ver", "v1", 1}, {"ms_async_rdma_roce_ver", "v2", 2}});

std::string other_spellings(const Option& option) {
  std::string text;
  for (const NumberWord& row : kNumberWords) {
    if (row.option == option.name) {
      text += fmt::format(", or {}", row.word);
    }
  }
  return text;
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
    return option.choices.empty() || std::ranges::count(list_words(option.choices), value) > 0;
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

Error check_declaration(const Option& option) {
  const bool is_text = option.type == Option::Type::text;
  const bool has_range = option.min != Option().min || option.max != Option().max;
  if (!is_snake_case(option.name)) {
    return {Errc::invalid_argument, std::string(kSnakeCaseRule)};
  }
  if (has_range && (is_text || option.type == Option::Type::boolean)) {
    return {Errc::invalid_argument, "only a number can have a range"};
  }
  if (option.min < 0 && option.type != Option::Type::real) {
    return {Errc::invalid_argument, "only a real can be negative; raise its min to 0"};
  }
  if (!option.choices.empty() && (!is_text || option.choices != lower_case(option.choices))) {
    return {Errc::invalid_argument, "only a text can have choices, and they must be in lower case"};
  }
  if (!is_allowed(option, option.default_value)) {
    return {Errc::invalid_argument, fmt::format("its default cannot be '{}'; it must be {}",
                                                printable(option.default_value), option.allowed())};
  }
  return {};
}

/// A copy that owns its texts.
std::shared_ptr<const Option> deep_copy(const Option& option) {
  struct Owner {
    Option option;
    std::string name{option.name};
    std::string default_value{option.default_value};
    std::string help{option.help};
    std::string choices{option.choices};
  };
  const auto owner = std::make_shared<Owner>(Owner{option});
  owner->option.name = owner->name;
  owner->option.default_value = owner->default_value;
  owner->option.help = owner->help;
  owner->option.choices = owner->choices;
  return {owner, &owner->option};
}

}  // namespace

std::string Option::allowed() const {
  switch (type) {
    case Type::boolean:
      return "true or false";
    case Type::integer:
      return "a whole number" + range_in_words(*this) + other_spellings(*this);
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

std::optional<uint64_t> number_for_word(std::string_view option, std::string_view word) {
  const auto* found = std::ranges::find_if(kNumberWords, [&](const NumberWord& row) {
    return row.option == option && row.word == word;
  });
  return found != kNumberWords.end() ? std::optional(found->number) : std::nullopt;
}

Result<std::string> checked_value(const Option& option, std::string_view value) {
  if (std::string word = lower_case(trimmed(value)); number_for_word(option.name, word)) {
    return word;
  }
  std::string text =
      option.choices.empty() ? std::string(trimmed(value)) : lower_case(trimmed(value));
  if (is_allowed(option, text)) {
    return text;
  }
  return Error(Errc::invalid_argument,
               fmt::format("{} cannot be '{}'; it must be {}{}", option.name, printable(value),
                           option.allowed(), examples(option.type)));
}

const Option* Config::find_option(std::string_view name) { return OptionTable().find(name); }

std::vector<Option> Config::options() { return OptionTable().options(); }

Error OptionTable::declare(const std::vector<Option>& options) {
  OptionTable grown = *this;
  for (const Option& option : options) {
    Error error = check_declaration(option);
    if (const Option* other = grown.find(option.name); !error && other && *other != option) {
      error = {Errc::invalid_argument, "another option has that name"};
    }
    if (error) {
      return {error.code(), fmt::format("cannot declare the option '{}': {}",
                                        printable(option.name), error.message())};
    }
    if (std::ranges::count(grown.declared_, option.name, &Option::name) == 0) {
      grown.declared_.push_back(deep_copy(option));
    }
  }
  *this = std::move(grown);
  return {};
}

std::vector<Option> OptionTable::options() const {
  std::vector<Option> all = declared();
  all.insert(all.end(), builtin_options().begin(), builtin_options().end());
  std::ranges::sort(all, {}, &Option::name);
  all.erase(std::unique(all.begin(), all.end()), all.end());  // The library's may be declared too.
  return all;
}

std::vector<Option> OptionTable::declared() const {
  std::vector<Option> all(declared_.size());
  std::ranges::transform(declared_, all.begin(), [](const auto& option) { return *option; });
  return all;
}

const Option* OptionTable::find(std::string_view name) const {
  const std::string canonical = canonical_name(name);
  const std::span<const Option> builtin = builtin_options();
  if (const auto row = std::ranges::find(builtin, canonical, &Option::name); row != builtin.end()) {
    return &*row;
  }
  const auto found = std::ranges::find(declared_, canonical, &Option::name);
  return found == declared_.end() ? nullptr : found->get();
}

}  // namespace msgr
