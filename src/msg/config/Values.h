#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "msg/internal/Text.h"

namespace msgr {

/// The distinct words of a list, in lower case. As in Ceph, commas, semicolons or spaces part them.
std::vector<std::string> list_words(std::string_view text);

/// Whether `name` may name a declared option or a stack's metric.
bool is_snake_case(std::string_view name);
inline constexpr std::string_view kSnakeCaseRule =
    "a name begins with a letter, and has up to 64 of a-z and 0-9, with single _ between words";

std::optional<bool> read_bool(std::string_view text);
std::optional<uint64_t> read_integer(std::string_view text);
std::optional<double> read_real(std::string_view text);

}  // namespace msgr
