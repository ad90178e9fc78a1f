# Hosts, listeners and probes, for any test that drives a stack directly.
add_library(msgr_stack_rig STATIC contract/Host.cc contract/Probe.cc contract/RemoteCalls.cc
  BuiltinSubject.cc)
target_link_libraries(msgr_stack_rig PUBLIC msgr_test_support GTest::gtest)

msgr_test_program(msgr_stack_tests STANDIN LIBRARIES msgr_stack_rig
  SOURCES contract/ClosingTest.cc contract/OpeningTest.cc contract/RemoteMemoryTest.cc
          contract/TransferTest.cc)
msgr_test(stack_contract_posix LABEL native STACK async+posix COMMAND msgr_stack_tests)
msgr_test(stack_contract_posix_polling LABEL native STACK async+posix
  OPTIONS "ms_async_polling_us=50 ms_tcp_rcvbuf=256K" COMMAND msgr_stack_tests)
msgr_test(stack_contract_posix_delayed LABEL native STACK async+posix
  OPTIONS "ms_inject_delay_probability=0.05 ms_inject_delay_max=1ms ms_inject_internal_delays=1ms"
  COMMAND msgr_stack_tests)

msgr_test_program(msgr_socket_tests LIBRARIES msgr_stack_rig
  SOURCES FaultInjectionTest.cc SocketDeliveryTest.cc TcpTest.cc)
msgr_test(tcp_delivery_and_fault_injection LABEL native COMMAND msgr_socket_tests)
