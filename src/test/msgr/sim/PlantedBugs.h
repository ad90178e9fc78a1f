#pragma once

#include <cstdlib>
#include <string_view>

namespace msgr::sim {

/// Whether MSGR_PLANTED_BUG names this bug. Only the copies that PlantedBugs.cmake makes ask.
inline bool is_planted(std::string_view name) {
  static const char* const chosen = std::getenv("MSGR_PLANTED_BUG");
  return chosen != nullptr && name == chosen;
}

}  // namespace msgr::sim
