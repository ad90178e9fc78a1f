#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "msg/Config.h"

namespace msgr {

/// The library's own options.
std::span<const Option> builtin_options();

/// `value` as a Config stores it, or an error that says what the option allows.
Result<std::string> checked_value(const Option& option, std::string_view value);

/// The number that `word` stands for, if the option is a whole number that has such a word.
std::optional<uint64_t> number_for_word(std::string_view option, std::string_view word);

/// The options that auth_supported sets.
inline constexpr std::array<std::string_view, 3> kMethodOptions = {
    "auth_client_required", "auth_service_required", "auth_cluster_required"};

inline constexpr double kKiB = 1024;
inline constexpr double kMiB = 1024 * kKiB;
inline constexpr double kGiB = 1024 * kMiB;

}  // namespace msgr
