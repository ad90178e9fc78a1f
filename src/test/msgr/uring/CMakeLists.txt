if(NOT WITH_URING)
  return()
endif()

msgr_test_program(msgr_uring_tests LIBRARIES msgr_stack_rig msgr_test_fixture
  SOURCES BatchingTest.cc HoppingWorkerTest.cc LendingTest.cc OtherStacksTest.cc RefusalTest.cc
          UringRig.cc)
msgr_test(uring LABEL native STACK async+uring COMMAND msgr_uring_tests)

# The suites that every stack passes.
msgr_test(stack_contract_uring LABEL native STACK async+uring COMMAND msgr_stack_tests)
msgr_test(tcp_uring LABEL native STACK async+uring COMMAND msgr_socket_tests --gtest_filter=Tcp.*)
msgr_test(messenger_uring LABEL native STACK async+uring COMMAND msgr_messenger_tests)
# As the TCP stack of async+auto, where it carries a candidate's channels.
msgr_test(stack_contract_auto_over_uring LABEL standin STACK async+auto
  OPTIONS ms_async_auto_stacks=rdma,uring
  COMMAND msgr_stack_tests_standin --gtest_filter=-*SixtyFour*:*EverySize*)

# Those suites keep few sockets busy, so the stack would seldom choose its ring. In these copies of
# them, Forced.cc takes the place of its factory.
add_library(msgr_uring_forced OBJECT Forced.cc)
target_link_libraries(msgr_uring_forced PRIVATE msgr_internal GTest::gtest)
foreach(program msgr_stack_tests msgr_socket_tests msgr_messenger_tests)
  add_executable(${program}_forced)
  target_link_libraries(${program}_forced PRIVATE msgr_uring_forced ${program}_objects)
  target_link_options(${program}_forced PRIVATE
    LINKER:--wrap=_ZN4msgr16make_uring_stackERKNS_12StackContextE)
  if(WITH_RDMA)
    target_link_libraries(${program}_forced PRIVATE RDMA::verbs RDMA::cm)
  endif()
endforeach()
msgr_test(stack_contract_uring_batching LABEL native STACK async+uring
  COMMAND msgr_stack_tests_forced)
msgr_test(stack_contract_uring_starved LABEL native STACK async+uring
  COMMAND env MSGR_TEST_URING_STARVED=1 $<TARGET_FILE:msgr_stack_tests_forced>)
msgr_test(tcp_uring_batching LABEL native STACK async+uring
  COMMAND msgr_socket_tests_forced --gtest_filter=Tcp.*:ForcedUring.*)
# It leaves out the cases that only wait for timeouts.
msgr_test(messenger_uring_batching LABEL native STACK async+uring
  COMMAND msgr_messenger_tests_forced --gtest_filter=-Dial.*:Liveness.*)

# In the guest, whose kernel is the oldest that the stack supports.
msgr_test(uring_old_kernel LABEL rdma STACK async+uring COMMAND msgr_uring_tests)
msgr_test(stack_contract_uring_old_kernel LABEL rdma STACK async+uring
  COMMAND env MSGR_TEST_URING_STARVED=1 $<TARGET_FILE:msgr_stack_tests_forced>
          --gtest_filter=-*SixtyFour*)
