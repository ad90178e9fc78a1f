# No set of dead, frozen, slow or many peers stops a healthy one.
msgr_test_program(msgr_fairness_tests STANDIN LIBRARIES msgr_test_fixture SOURCES
  CrowdTest.cc
  SendRoomTest.cc)
msgr_test(fairness_posix LABEL native STACK async+posix COMMAND msgr_fairness_tests)
msgr_test(fairness_standin LABEL standin STACK async+rdma COMMAND msgr_fairness_tests_standin)
msgr_test(fairness_rdma LABEL rdma STACK async+rdma COMMAND msgr_fairness_tests)
