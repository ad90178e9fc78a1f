# Builds within msgr's tree, or on its own against an installed msgr:
#   cmake -S examples/unix-stack -B build/unix-stack -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(unix_stack LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(msgr REQUIRED COMPONENTS stack_contract)
endif()

add_library(unix_stack STATIC UnixCandidate.cc UnixSocket.cc UnixStack.cc)
target_link_libraries(unix_stack PUBLIC msgr::msgr)

add_executable(unix_stack_hello Hello.cc)
target_link_libraries(unix_stack_hello PRIVATE unix_stack)

if(PROJECT_IS_TOP_LEVEL)
  add_executable(unix_stack_contract Contract.cc)
  target_link_libraries(unix_stack_contract PRIVATE unix_stack msgr::stack_contract)

  enable_testing()
  add_test(NAME hello COMMAND unix_stack_hello)
  add_test(NAME hello_auto
    COMMAND unix_stack_hello --ms_type async+auto --ms_async_auto_stacks unix,posix)
  set_tests_properties(hello hello_auto PROPERTIES PASS_REGULAR_EXPRESSION "^hello over unix")
  add_test(NAME contract COMMAND unix_stack_contract)
  add_test(NAME contract_auto COMMAND unix_stack_contract)
  set_tests_properties(contract_auto PROPERTIES ENVIRONMENT
    "MSGR_TEST_STACK=async+auto;MSGR_TEST_OPTIONS=ms_async_auto_stacks=unix,posix")
endif()
