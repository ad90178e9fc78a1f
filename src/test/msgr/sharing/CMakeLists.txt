# ThreadSanitizer's build reports every write to a runtime. This program brings its own.
if(MSGR_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND WITH_RDMA)
  add_library(msgr_write_log OBJECT WriteLog.cc)
  target_compile_options(msgr_write_log PRIVATE -fno-sanitize=thread -O2)
  target_link_libraries(msgr_write_log PUBLIC msgr_internal msgr_verbs_standin ${CMAKE_DL_LIBS})

  add_executable(test_sharing SharingTest.cc)
  target_link_libraries(test_sharing PRIVATE msgr_write_log GTest::gtest_main)
  target_link_options(test_sharing PRIVATE -fno-sanitize=thread)
  msgr_test(sharing LABEL standin COMMAND test_sharing)
endif()
