cmake_minimum_required(VERSION 3.22)

# The version is written in one place, the header.
set(version_header ${CMAKE_CURRENT_SOURCE_DIR}/src/msg/Version.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(STRINGS ${version_header} version REGEX "^#define MSGR_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM version REPLACE ".* " "")
list(JOIN version . version)

project(msgr VERSION ${version} LANGUAGES CXX
  DESCRIPTION "A messenger for storage daemons, over TCP and RDMA")

option(WITH_RDMA "Build the RDMA stack" ON)
option(MSGR_BUILD_TOOLS "Build the msgr command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(MSGR_BUILD_TESTS "Build the tests and the benchmarks" ${PROJECT_IS_TOP_LEVEL})

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake/modules)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Developer.cmake)
endif()

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(fmt REQUIRED)
find_package(OpenSSL 3.0 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(ISAL REQUIRED IMPORTED_TARGET GLOBAL libisal)
if(WITH_RDMA)
  find_package(RDMA REQUIRED)
endif()

add_subdirectory(src/msg)
if(MSGR_BUILD_TOOLS OR MSGR_BUILD_TESTS)
  add_subdirectory(src/tools)
  add_subdirectory(examples)
endif()
if(MSGR_BUILD_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(src/test/msgr)
endif()
include(cmake/Install.cmake)
