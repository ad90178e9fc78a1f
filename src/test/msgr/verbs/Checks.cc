// Fails every test that broke the verbs contract or overran a receiver, then resets the stand-in.
#include <gtest/gtest.h>

#include "test/msgr/verbs/StandIn.h"

namespace msgr::standin {
namespace {

/// The stack contract suite knows no stand-in, so it tells in a property how many remote accesses
/// it made on purpose that a device must reject.
int forbidden_accesses(const testing::TestResult& result) {
  for (int index = 0; index < result.test_property_count(); ++index) {
    const testing::TestProperty& property = result.GetTestProperty(index);
    if (std::string_view(property.key()) == "forbidden_accesses") {
      return std::stoi(property.value());
    }
  }
  return 0;
}

class Checks : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    int expected = forbidden_accesses(*test.result());
    for (const auto& [breach, text] : take_violations()) {
      if (expected > 0 && (breach == Breach::bad_key || breach == Breach::out_of_bounds ||
                           breach == Breach::access_denied)) {
        --expected;
      } else {
        ADD_FAILURE() << "verbs violation: " << text;
      }
    }
    EXPECT_EQ(expected, 0) << "a forbidden access never reached the device";
    EXPECT_EQ(take_rnr_events(), 0U) << "a SEND found no receive posted";
    reset();
  }
};

const bool kChecksInstalled = [] {
  testing::UnitTest::GetInstance()->listeners().Append(new Checks);
  return true;
}();

}  // namespace
}  // namespace msgr::standin
