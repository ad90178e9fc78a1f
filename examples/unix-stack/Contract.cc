// All that it takes to run msgr's contract suite on a stack.

#include <test/msgr/stack/contract/Subject.h>

#include "UnixStack.h"

msgr::test::Subject msgr::test::stack_contract_subject() {
  return {.factory = unix_stack::make_stack, .transport = "unix"};
}
