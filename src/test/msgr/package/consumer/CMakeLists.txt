# A project outside msgr's tree. ROUTE says how it gets the library.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

if(ROUTE STREQUAL "find_package")
  find_package(msgr 0.1 REQUIRED)
elseif(ROUTE STREQUAL "FetchContent")
  include(FetchContent)
  FetchContent_Declare(msgr GIT_REPOSITORY ${MSGR_URL} GIT_TAG main)
  FetchContent_MakeAvailable(msgr)
elseif(ROUTE STREQUAL "add_subdirectory")
  # Where FetchContent put them, so that what it compiled is used again.
  add_subdirectory(${PROJECT_BINARY_DIR}/_deps/msgr-src ${PROJECT_BINARY_DIR}/_deps/msgr-build)
endif()

add_executable(consumer Consumer.cc)
target_link_libraries(consumer PRIVATE msgr::msgr)

if(WORKER_CONTRACT)
  find_package(msgr REQUIRED COMPONENTS worker_contract)
  add_executable(worker_contract WorkerContract.cc)
  target_link_libraries(worker_contract PRIVATE msgr::worker_contract)
  set_target_properties(worker_contract PROPERTIES UNITY_BUILD ON)
endif()

get_target_property(imposed_options msgr::msgr INTERFACE_COMPILE_OPTIONS)
if(imposed_options OR TARGET msgr_command OR TARGET msgr_test_support)
  message(FATAL_ERROR "msgr brought along its compiler options, tools or tests")
endif()
