// The linker puts this factory in the place of make_uring_stack(). Its tuning is kBatching, or
// kStarved if $MSGR_TEST_URING_STARVED is set.

#include <gtest/gtest.h>

#include <cstdlib>

#include "test/msgr/uring/Tunings.h"

namespace msgr::test {

Result<std::shared_ptr<NetworkStack>> make_forced_stack(const StackContext& context) asm(
    "__wrap__ZN4msgr16make_uring_stackERKNS_12StackContextE");

Result<std::shared_ptr<NetworkStack>> make_forced_stack(const StackContext& context) {
  const bool starved = std::getenv("MSGR_TEST_URING_STARVED") != nullptr;
  return make_tuned_uring_stack(context, starved ? kStarved : kBatching);
}

TEST(ForcedUring, TheLinkerHasReplacedTheFactory) {
  const volatile auto linked = &make_uring_stack;  // The compiler takes the two to differ.
  EXPECT_TRUE(linked == &make_forced_stack);
}

}  // namespace msgr::test
