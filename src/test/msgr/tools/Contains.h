#pragma once

#include <gtest/gtest.h>

#include <string_view>

namespace msgr::test {

inline testing::AssertionResult contains(std::string_view text, std::string_view part) {
  const bool found = text.find(part) != std::string_view::npos;
  return testing::AssertionResult(found)
         << "'" << part << (found ? "' is in:\n" : "' is not in:\n") << text;
}

}  // namespace msgr::test
