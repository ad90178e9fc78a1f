find_package(GTest REQUIRED)

# A test names its verbs library before the static library that needs it.
add_link_options(LINKER:--no-as-needed)

# The product's release build keeps the system's linker. Its tests need not.
if(MOLD AND CMAKE_BUILD_TYPE STREQUAL "Release")
  add_link_options(-fuse-ld=mold)
endif()

# Optimising test cases takes far longer than it saves. So does checking their every use of a pointer
# twice, by ASan and by UBSan. The library keeps the build's level, and all its checks.
set(test_case_options -O0)
if(MSGR_SANITIZE MATCHES "address.*undefined" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND test_case_options -fno-sanitize=null,alignment,pointer-overflow
    --param=asan-instrumentation-with-call-threshold=0)
endif()

if(MSGR_PRECOMPILE)
  file(CONFIGURE OUTPUT Empty.cc CONTENT "")
  add_library(msgr_test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/Empty.cc)
  target_link_libraries(msgr_test_headers PRIVATE GTest::gtest)
  target_compile_options(msgr_test_headers PRIVATE ${test_case_options})
  precompile_headers(msgr_test_headers <filesystem> <fstream> <future> <random> <gtest/gtest.h>)
endif()

# Everything in the library, internal names included, with no verbs library chosen yet.
add_library(msgr_internal STATIC $<TARGET_OBJECTS:msgr_objects>)
target_link_libraries(msgr_internal PUBLIC msgr_objects)

# msgr_test_program(NAME [STANDIN] SOURCES file... [LIBRARIES target...])
#
# Builds a GoogleTest program on real verbs. With STANDIN, also builds NAME_standin from the same
# objects on the verbs stand-in.
function(msgr_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "STANDIN" "" "SOURCES;LIBRARIES")
  add_library(${name}_objects OBJECT ${arg_SOURCES})
  target_compile_options(${name}_objects PRIVATE ${test_case_options})
  target_link_libraries(${name}_objects PUBLIC
    ${arg_LIBRARIES} msgr_test_support msgr_internal GTest::gtest GTest::gtest_main)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_objects)
  if(WITH_RDMA)
    target_link_libraries(${name} PRIVATE RDMA::verbs RDMA::cm)
    if(arg_STANDIN)
      add_executable(${name}_standin)
      target_link_libraries(${name}_standin PRIVATE
        ${name}_objects msgr_verbs_standin_checks msgr_verbs_standin)
    endif()
  endif()
endfunction()

include(LongRun.cmake)

# msgr_test(NAME LABEL label [STACK ms_type] [OPTIONS "name=value ..."] COMMAND program arg...)
#
# Registers one run. STACK and OPTIONS reach it through support/Environment.h. The label says
# where scripts/test runs it:
#   native   here
#   standin  here, on the verbs stand-in
#   rdma     on a real RDMA device, or else in the guest
#   hosts    here; it starts guests of its own
#   siw      likewise, and their device is siw
# LongRun.cmake may keep the run, or some of its cases, for MSGR_TEST_LONG=1.
function(msgr_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL;STACK;OPTIONS" "COMMAND")
  # Two ends in one process stand for two hosts there.
  if(arg_LABEL MATCHES "^(rdma|standin)$")
    string(PREPEND arg_OPTIONS "ms_async_auto_stacks=rdma,posix ")
  endif()
  if(WITH_RDMA OR arg_LABEL STREQUAL "native")
    if(long_cases_of_${name})
      list(JOIN long_cases_of_${name} : cases)
      list(POP_FRONT arg_COMMAND program)
      if(program MATCHES "^(msgr|test)_")  # A target, which a later folder may define.
        set(program $<TARGET_FILE:${program}>)
      endif()
      list(PREPEND arg_COMMAND ${without_long_cases} ${cases} ${program})
    endif()
    if(name MATCHES "${long_tests}")
      list(APPEND arg_LABEL long)
    endif()
    add_test(NAME ${name} COMMAND ${arg_COMMAND})
    set_tests_properties(${name} PROPERTIES
      LABELS "${arg_LABEL}"
      TIMEOUT 900
      ENVIRONMENT "MSGR_TEST_STACK=${arg_STACK};MSGR_TEST_OPTIONS=${arg_OPTIONS}")
  endif()
endfunction()

# The headers are precompiled without optimisation, and so must their users be compiled. A loop that
# must be fast belongs in a target that holds no *Test.cc.
function(use_precompiled_headers folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(sources ${target} SOURCES)
    if(sources MATCHES "Test\\.cc(;|$)")
      target_compile_options(${target} PRIVATE ${test_case_options})
      target_precompile_headers(${target} REUSE_FROM msgr_test_headers)
    endif()
  endforeach()
endfunction()

# Each folder is one suite, or a library that suites share.
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  if(WITH_RDMA OR NOT folder MATCHES "^(verbs|hosts|rdma.*)$")
    add_subdirectory(${folder})
    if(MSGR_PRECOMPILE)
      use_precompiled_headers(${folder})
    endif()
  endif()
endforeach()
