# The library's objects, before a verbs library is chosen: the product links libibverbs, and some
# tests link the stand-in.
add_library(msgr_objects OBJECT)
target_compile_features(msgr_objects PUBLIC cxx_std_20)
target_include_directories(msgr_objects PUBLIC ${PROJECT_SOURCE_DIR}/src)
set_target_properties(msgr_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

# Or no exported function could be inlined within the library, and each of a message's calls into
# ISA-L and the C library would take one more jump.
target_compile_options(msgr_objects PRIVATE -fno-semantic-interposition -fno-plt)

set(MSGR_DEPENDENCIES fmt::fmt OpenSSL::SSL OpenSSL::Crypto PkgConfig::ISAL Threads::Threads)
if(WITH_URING)
  list(APPEND MSGR_DEPENDENCIES Uring::uring)
endif()
target_link_libraries(msgr_objects PUBLIC ${MSGR_DEPENDENCIES} Boost::headers)

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cc)
if(WITH_RDMA)
  target_link_libraries(msgr_objects PRIVATE RDMA::headers RDMA::netlink)
  list(REMOVE_ITEM sources DevicesWithoutRdma.cc)
else()
  list(FILTER sources EXCLUDE REGEX ^async/rdma/)
endif()
if(NOT WITH_URING)
  list(FILTER sources EXCLUDE REGEX ^async/uring/)
endif()
target_sources(msgr_objects PRIVATE ${sources})

if(PROJECT_IS_TOP_LEVEL AND MSGR_PRECOMPILE)
  precompile_headers(msgr_objects <fmt/format.h>)
endif()

# A unity build compiles each folder as one unit, so a new file affects only its own folder.
set_target_properties(msgr_objects PROPERTIES UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  cmake_path(GET source PARENT_PATH folder)
  string(MAKE_C_IDENTIFIER "msg/${folder}" group)
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
endforeach()

set_source_files_properties(async/BuiltinStacks.cc PROPERTIES COMPILE_DEFINITIONS
  "MSGR_WITH_RDMA=$<BOOL:${WITH_RDMA}>;MSGR_WITH_URING=$<BOOL:${WITH_URING}>")
# Keeps Asio's macros and templates away from the other sources.
set(asio_users async/admin/MetricsHttp.cc async/loop/Reactor.cc)
set_source_files_properties(${asio_users} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# TSan cannot follow the fences around Asio's handlers. Nothing here relies on them.
if(MSGR_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(${asio_users} PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()

add_library(msgr $<TARGET_OBJECTS:msgr_objects>)
add_library(msgr::msgr ALIAS msgr)
target_compile_features(msgr PUBLIC cxx_std_20)
target_include_directories(msgr PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_link_libraries(msgr PRIVATE ${MSGR_DEPENDENCIES})
if(WITH_RDMA)
  target_link_libraries(msgr PRIVATE RDMA::verbs RDMA::cm RDMA::netlink)
endif()
