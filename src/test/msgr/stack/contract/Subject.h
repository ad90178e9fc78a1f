#pragma once

#include <string>

#include "msg/async/Stack.h"

namespace msgr::test {

/// The stack that the contract suite examines.
struct Subject {
  StackFactory factory{};
  /// What its sockets must give as SocketInfo::stack.
  std::string transport{};
  /// Its sockets must offer RemoteMemory. This adds the tests of RemoteMemory to the suite.
  bool offers_remote_memory = false;
  /// The options that the stack declares. $MSGR_TEST_OPTIONS may then set them.
  OptionTable option_table{};
};

/// The program that links the suite defines this.
Subject stack_contract_subject();

}  // namespace msgr::test
