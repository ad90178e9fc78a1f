#include "msg/config/Values.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "msg/Config.h"
#include "msg/Log.h"
#include "msg/internal/Text.h"

namespace msgr {
namespace {

struct Quantity {
  std::string_view number;
  std::string unit;
};

Quantity split_unit(std::string_view text) {
  text = trimmed(text);
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  return {text.substr(0, end), lower_case(trimmed(text.substr(end)))};
}

/// How far to shift a number with this unit to get bytes.
std::optional<unsigned> size_shift(std::string_view unit) {
  if (unit.empty() || unit == "b") {
    return 0;
  }
  const size_t power = std::string_view("kmgtp").find(unit[0]);
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos ||
      !(rest.empty() || rest == "i" || rest == "b" || rest == "ib")) {
    return std::nullopt;
  }
  return 10 * (power + 1);
}

std::optional<double> seconds_in(std::string_view unit) {
  constexpr auto kUnits = std::to_array<std::pair<std::string_view, double>>(
      {{"", 1},        {"us", 1e-6},    {"ms", 1e-3},    {"s", 1},       {"sec", 1},
       {"secs", 1},    {"second", 1},   {"seconds", 1},  {"m", 60},      {"min", 60},
       {"mins", 60},   {"minute", 60},  {"minutes", 60}, {"h", 3600},    {"hr", 3600},
       {"hour", 3600}, {"hours", 3600}, {"d", 86400},    {"day", 86400}, {"days", 86400}});
  const auto* found = std::ranges::find(kUnits, unit, &std::pair<std::string_view, double>::first);
  return found == kUnits.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::vector<std::string> list_words(std::string_view text) {
  std::vector<std::string> words;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(",; \t"), text.size());
    std::string word = lower_case(text.substr(0, end));
    if (!word.empty() && std::ranges::find(words, word) == words.end()) {
      words.push_back(std::move(word));
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

bool is_snake_case(std::string_view name) {
  return !name.empty() && name.size() <= 64 && name[0] >= 'a' && name.back() != '_' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == name.npos &&
         name.find("__") == name.npos;
}

std::optional<bool> read_bool(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") {
    return true;
  }
  if (word == "false" || word == "no" || word == "off" || word == "0") {
    return false;
  }
  return std::nullopt;
}

std::optional<uint64_t> read_integer(std::string_view text) {
  return parse_number<uint64_t>(trimmed(text));
}

std::optional<double> read_real(std::string_view text) {
  const std::optional<double> number = parse_number<double>(trimmed(text));
  return number && std::isfinite(*number) ? number : std::nullopt;
}

Result<uint64_t> parse_size(std::string_view text) {
  const auto [number, unit] = split_unit(text);
  if (const std::optional<unsigned> shift = size_shift(unit)) {
    if (const auto whole = read_integer(number); whole && *whole <= (UINT64_MAX >> *shift)) {
      return *whole << *shift;
    }
    const double bytes = std::ldexp(read_real(number).value_or(-1), static_cast<int>(*shift));
    if (*shift > 0 && bytes >= 0 && bytes < 0x1p63) {
      return static_cast<uint64_t>(bytes);
    }
  }
  return Error(Errc::invalid_argument,
               "'" + printable(text) + "' is not a size; write bytes, as in 4096, 128K or 4Mi");
}

Result<Duration> parse_duration(std::string_view text) {
  constexpr double kLongestSeconds = 1e9;  // Far from overflow when added to a TimePoint.
  const auto [number, unit] = split_unit(text);
  const std::optional<double> count = read_real(number);
  const std::optional<double> scale = seconds_in(unit);
  if (count && scale && *count * *scale <= kLongestSeconds) {
    return Duration(std::llround(*count * *scale * 1e9));
  }
  return Error(
      Errc::invalid_argument,
      "'" + printable(text) + "' is not a duration; write seconds, as in 10, 0.2, 500ms or 5m");
}

}  // namespace msgr
