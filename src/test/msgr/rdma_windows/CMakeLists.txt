msgr_test_program(msgr_window_tests STANDIN LIBRARIES msgr_rdma_rig SOURCES RevokeTest.cc)
target_sources(msgr_window_tests_standin PRIVATE CompletionVectorTest.cc)
msgr_test(rdma_windows LABEL rdma STACK async+rdma COMMAND msgr_window_tests)
msgr_test(rdma_windows_standin LABEL standin STACK async+rdma COMMAND msgr_window_tests_standin)

# Soft-RoCE checks only the bounds of a region, so this passes there only if an exposure has its own.
msgr_test(rdma_window_bounds LABEL rdma STACK async+rdma
  COMMAND msgr_stack_tests --gtest_filter=*NotEvenWithinTheSameRegistration*)
