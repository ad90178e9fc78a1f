msgr_test_program(msgr_window_tests STANDIN LIBRARIES msgr_rdma_rig SOURCES RevokeTest.cc)
target_sources(msgr_window_tests_standin PRIVATE CompletionVectorTest.cc WindowPoolTest.cc)
msgr_test(rdma_windows LABEL rdma STACK async+rdma COMMAND msgr_window_tests)
msgr_test(rdma_windows_standin LABEL standin STACK async+rdma COMMAND msgr_window_tests_standin)
