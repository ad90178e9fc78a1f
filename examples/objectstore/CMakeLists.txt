cmake_minimum_required(VERSION 3.22)
project(objectstore LANGUAGES CXX)

if(NOT TARGET msgr::msgr)
  find_package(msgr REQUIRED)
endif()

add_executable(objectstore Daemon.cc File.cc Main.cc Store.cc Transfer.cc)
target_link_libraries(objectstore PRIVATE msgr::msgr)

if(PROJECT_IS_TOP_LEVEL)
  enable_testing()
  foreach(test files faults)
    add_test(NAME ${test} COMMAND ${PROJECT_SOURCE_DIR}/test/${test}.sh $<TARGET_FILE:objectstore>)
    set_tests_properties(${test} PROPERTIES TIMEOUT 600)
  endforeach()
endif()
