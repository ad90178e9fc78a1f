add_library(msgr_test_fixture STATIC
  fixture/Bulk.cc fixture/Cable.cc fixture/Node.cc fixture/Probes.cc fixture/Remote.cc)
target_link_libraries(msgr_test_fixture PUBLIC msgr_test_support GTest::gtest)

msgr_test_program(msgr_messenger_tests STANDIN LIBRARIES msgr_test_fixture SOURCES
  AdmissionTest.cc
  AnyThreadTest.cc
  EndingTest.cc
  CornerTest.cc
  DispatchTest.cc
  ExpiryTest.cc
  FlowTest.cc
  GuaranteeTest.cc
  LayeringTest.cc
  LosslessTest.cc
  OneSidedTest.cc
  PeerPolicyTest.cc
  ReplyTest.cc
  SetupTest.cc
  StressTest.cc
  PayloadTest.cc
  ZeroCopyTest.cc)
target_compile_definitions(msgr_messenger_tests_objects PRIVATE MSGR_WITH_RDMA=$<BOOL:${WITH_RDMA}>)
msgr_test(messenger_posix LABEL native STACK async+posix COMMAND msgr_messenger_tests)
if(WITH_RDMA)
  target_sources(msgr_messenger_tests_standin PRIVATE CustomDeviceTest.cc)
endif()
msgr_test(messenger_standin LABEL standin STACK async+rdma COMMAND msgr_messenger_tests_standin)
msgr_test(messenger_rdma LABEL rdma STACK async+rdma COMMAND msgr_messenger_tests)
