#pragma once

// Figures in at most five characters.

#include <fmt/core.h>

#include <string>

#include "msg/Time.h"

namespace msgr::tool {

inline std::string brief_digits(double figure) {
  return fmt::format("{:.{}f}", figure, figure < 9.95 ? 1 : 0);
}

/// Such as 512, 1.5K or 20M, in steps of `base`.
inline std::string brief(double figure, double base = 1000) {
  std::string_view units = " KMGTPE";
  for (; figure >= 999.5 && units.size() > 1; figure /= base) {
    units.remove_prefix(1);
  }
  return units[0] == ' ' ? fmt::format("{:.0f}", figure) : brief_digits(figure) + units[0];
}

inline std::string brief_bytes(uint64_t bytes) { return brief(static_cast<double>(bytes), 1024); }

inline std::string brief(Duration duration) {
  const double seconds = std::chrono::duration<double>(duration).count();
  return seconds < 999.5e-6   ? brief_digits(seconds * 1e6) + "us"
         : seconds < 999.5e-3 ? brief_digits(seconds * 1e3) + "ms"
                              : brief_digits(seconds) + "s";
}

}  // namespace msgr::tool
