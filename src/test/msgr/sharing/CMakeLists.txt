if(NOT WITH_RDMA)
  return()
endif()

# ThreadSanitizer's build reports every write to a runtime. This program brings its own. Other
# builds leave it out, and know of it only for the linter's sake.
add_library(msgr_write_log OBJECT EXCLUDE_FROM_ALL WriteLog.cc)
target_compile_options(msgr_write_log PRIVATE -fno-sanitize=thread -O2)
target_link_libraries(msgr_write_log PUBLIC msgr_internal msgr_verbs_standin ${CMAKE_DL_LIBS})

add_executable(test_sharing EXCLUDE_FROM_ALL SharingTest.cc)
target_link_libraries(test_sharing PRIVATE msgr_write_log GTest::gtest_main)
target_link_options(test_sharing PRIVATE -fno-sanitize=thread)

if(MSGR_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_target_properties(test_sharing PROPERTIES EXCLUDE_FROM_ALL OFF)
  msgr_test(sharing LABEL standin COMMAND test_sharing)
endif()
