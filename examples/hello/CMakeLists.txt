cmake_minimum_required(VERSION 3.22)
project(hello LANGUAGES CXX)

if(NOT TARGET msgr::msgr)
  find_package(msgr REQUIRED)
endif()

add_executable(hello hello.cc)
target_link_libraries(hello PRIVATE msgr::msgr)

if(PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_test(NAME hello COMMAND hello)
  set_tests_properties(hello PROPERTIES PASS_REGULAR_EXPRESSION "^hello over posix" TIMEOUT 60)
endif()
