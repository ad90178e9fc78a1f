// Fails every test that broke the verbs contract or overran a receiver, then resets the stand-in.
#include <gtest/gtest.h>

#include "test/msgr/verbs/StandIn.h"

namespace msgr::standin {
namespace {

class Checks : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& /*test*/) override {
    for (const Violation& violation : take_violations()) {
      ADD_FAILURE() << "verbs violation: " << violation.text;
    }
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
