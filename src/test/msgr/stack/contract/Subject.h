#pragma once

#include <string>

#include "msg/async/Stack.h"

namespace msgr::test {

/// The stack that the contract suite examines.
struct Subject {
  StackFactory factory{};
  /// What its sockets must give as SocketInfo::stack.
  std::string transport{};
};

/// The program that links the suite defines this.
Subject stack_contract_subject();

}  // namespace msgr::test
