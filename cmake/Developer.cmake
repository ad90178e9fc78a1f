# Settings for working on msgr itself. A project that includes msgr gets none of them.

option(MSGR_WERROR "Treat warnings as errors" OFF)
option(MSGR_PRECOMPILE "Precompile other projects' headers, which shortens a build from nothing" OFF)
set(MSGR_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wpedantic -Wnon-virtual-dtor -Woverloaded-virtual)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 warns falsely about std::string concatenation (its bug 105329).
  add_compile_options(-Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC then seldom stops to collect its garbage, for about 0.5 GB more memory.
  add_compile_options(--param=ggc-min-heapsize=700000)
endif()
if(MSGR_WERROR)
  add_compile_options(-Werror)
endif()
if(MSGR_SANITIZE)
  add_compile_options(-fsanitize=${MSGR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MSGR_SANITIZE})
  # That check opens a pipe, so it reports false errors in the tests that run out of descriptors.
  add_compile_options(-fno-sanitize=vptr)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_BUILD_TYPE STREQUAL "Release")
  add_link_options(-fuse-ld=mold)
endif()

# precompile_headers(TARGET <header>...): those, and the standard headers that most sources read.
# A source could then forget to include one, which the builds without MSGR_PRECOMPILE find.
function(precompile_headers target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <chrono> <condition_variable> <deque> <functional> <list> <map>
    <memory> <mutex> <optional> <set> <span> <sstream> <string> <thread> <unordered_map> <variant>
    <vector> ${ARGN})
  # The result names files of this build folder, so ccache must not hand it to another.
  set_target_properties(${target} PROPERTIES CXX_COMPILER_LAUNCHER "")
endfunction()
