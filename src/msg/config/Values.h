#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace msgr {

std::string_view trimmed(std::string_view text);
std::string lower_case(std::string_view text);
/// The distinct words of a list, which Ceph lets commas, semicolons or spaces separate.
std::vector<std::string> list_words(std::string_view text);

std::optional<bool> read_bool(std::string_view text);
std::optional<uint64_t> read_integer(std::string_view text);
std::optional<double> read_real(std::string_view text);

}  // namespace msgr
