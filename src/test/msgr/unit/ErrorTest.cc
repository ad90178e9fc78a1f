#include <gtest/gtest.h>

#include <fstream>
#include <sstream>

#include "msg/Error.h"

namespace msgr::test {
namespace {

TEST(Errc, EveryKindInTheHeaderIsPrintedByItsOwnName) {
  std::ifstream header(MSGR_ERROR_HEADER);
  std::string line;
  while (std::getline(header, line) && line != "enum class Errc {") {
  }
  int code = 0;
  while (std::getline(header, line) && line != "};") {
    std::string name;
    if (std::istringstream(line) >> name && !name.starts_with("//")) {
      EXPECT_EQ(to_string(static_cast<Errc>(code++)), name.substr(0, name.find(',')));
    }
  }
  EXPECT_GT(code, static_cast<int>(Errc::io_error));
  EXPECT_EQ(to_string(static_cast<Errc>(code)), "unknown");
}

/// Catches as a program written against 0.1 does.
Error thrown_by(const auto& work) {
  try {
    work();
  } catch (const std::runtime_error& failure) {
    Error error = dynamic_cast<const ErrorException&>(failure).error();
    EXPECT_EQ(error.message(), failure.what());
    return error;
  }
  return {};
}

TEST(ErrorException, CarriesTheWholeErrorOutOfCheckAndValue) {
  const Error error(Errc::timed_out, "too late", Error::Ran::no);
  for (const Error& thrown :
       {thrown_by([&] { error.check(); }), thrown_by([&] { return Result<int>(error).value(); })}) {
    EXPECT_EQ(thrown.code(), Errc::timed_out);
    EXPECT_EQ(thrown.message(), "too late");
    EXPECT_EQ(thrown.ran(), Error::Ran::no);
  }
  EXPECT_FALSE(thrown_by([] { Error().check(); }));
}

}  // namespace
}  // namespace msgr::test
