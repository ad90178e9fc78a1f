// Aims the contract suite at the built-in stack that $MSGR_TEST_STACK names.

#include <cstdlib>

#include "msg/async/FaultInjection.h"
#include "test/msgr/stack/contract/Subject.h"
#include "test/msgr/support/Environment.h"

namespace msgr::test {

Subject stack_contract_subject() {
  const auto factory = [](const StackContext& context) {
    auto stack = builtin_stacks().at(stack_under_test())(context);
    return stack ? with_fault_injection(*stack, context.config) : stack;
  };
  // For a run of async+auto that is meant to fall back.
  const char* fallback = std::getenv("MSGR_TEST_TRANSPORT");
  const std::string name = stack_under_test().substr(std::string_view("async+").size());
  const std::string usual = name == "auto" ? "rdma" : name;
  const std::string transport = fallback != nullptr ? fallback : usual;
  return {.factory = factory, .transport = transport, .offers_remote_memory = transport == "rdma"};
}

}  // namespace msgr::test
