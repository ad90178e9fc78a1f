msgr_test_program(msgr_worker_tests STANDIN LIBRARIES msgr_stack_rig
  SOURCES ApplicationLoop.cc AsioLoop.cc AsioTest.cc OnLoopTest.cc PerCoreTest.cc Subjects.cc
          ThreadWorkerTest.cc
          contract/ThreadsTest.cc contract/TurnsTest.cc contract/WatchesAndPollersTest.cc)
# TSan cannot follow the fences around Asio's handlers. Nothing here relies on them.
if(MSGR_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  target_compile_options(msgr_worker_tests_objects PRIVATE -Wno-tsan)
endif()
# Boost 1.74 does not know that clang has standard coroutines.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  target_compile_definitions(msgr_worker_tests_objects PRIVATE
    BOOST_ASIO_HAS_CO_AWAIT BOOST_ASIO_HAS_STD_COROUTINE)
endif()
msgr_test(worker_contract LABEL native COMMAND msgr_worker_tests)

set(each_stack --gtest_filter=EachStack*)
msgr_test(loop_shm LABEL native STACK async+shm COMMAND msgr_worker_tests ${each_stack})
msgr_test(loop_auto LABEL native STACK async+auto
  COMMAND msgr_worker_tests ${each_stack})
if(WITH_URING)
  msgr_test(loop_uring LABEL native STACK async+uring COMMAND msgr_worker_tests ${each_stack})
endif()
msgr_test(loop_standin LABEL standin STACK async+rdma
  COMMAND msgr_worker_tests_standin ${each_stack})
msgr_test(loop_rdma LABEL rdma STACK async+rdma COMMAND msgr_worker_tests ${each_stack})

# The script fetches the headers, and builds this. It is linked with the library's own, older Asio.
if(NOT MSGR_SANITIZE)
  set(newer_boost ${CMAKE_CURRENT_BINARY_DIR}/newer-boost)
  add_executable(msgr_newer_boost_tests EXCLUDE_FROM_ALL AsioTest.cc)
  target_include_directories(msgr_newer_boost_tests SYSTEM BEFORE PRIVATE ${newer_boost})
  target_compile_definitions(msgr_newer_boost_tests PRIVATE MSGR_TEST_NEWER_BOOST)
  target_compile_options(msgr_newer_boost_tests PRIVATE -O0)
  set_target_properties(msgr_newer_boost_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_link_libraries(msgr_newer_boost_tests PRIVATE
    msgr_test_support msgr_internal GTest::gtest GTest::gtest_main)
  if(WITH_RDMA)
    target_link_libraries(msgr_newer_boost_tests PRIVATE RDMA::verbs RDMA::cm)
  endif()
  msgr_test(asio_newer_boost LABEL native COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/newer-boost.sh
    ${PROJECT_BINARY_DIR} ${newer_boost} $<TARGET_FILE:msgr_newer_boost_tests>)
endif()
