#pragma once

#include <string>
#include <string_view>

namespace msgr::test {

/// The bytes that pairs of hex digits spell. Spaces between the pairs are skipped.
inline std::string from_hex(std::string_view hex) {
  std::string bytes;
  while (!hex.empty()) {
    if (hex[0] != ' ') {
      bytes += static_cast<char>(std::stoi(std::string(hex.substr(0, 2)), nullptr, 16));
    }
    hex.remove_prefix(hex[0] == ' ' ? 1 : 2);
  }
  return bytes;
}

}  // namespace msgr::test
