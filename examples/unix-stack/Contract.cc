// All that it takes to run msgr's contract suite on a stack.

#include <test/msgr/stack/contract/Subject.h>

#include "UnixStack.h"

msgr::test::Subject msgr::test::stack_contract_subject() {
  // With MSGR_TEST_STACK=async+auto, the suite reaches the stack as a candidate.
  const auto factory = [](StackContext context) {
    context.stacks = builtin_stacks();
    context.stacks["async+unix"] = unix_stack::make_stack;
    const bool as_candidate = context.config.get("ms_type") == "async+auto";
    return context.stacks.at(as_candidate ? "async+auto" : "async+unix")(context);
  };
  return {.factory = factory, .transport = "unix", .option_table = unix_stack::options()};
}
