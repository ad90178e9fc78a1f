msgr_test_program(msgr_rpc_tests STANDIN LIBRARIES msgr_test_fixture SOURCES
  CallTest.cc
  ChannelTest.cc
  QuorumTest.cc
  RpcPartsTest.cc
  StreamTest.cc)
msgr_test(rpc_posix LABEL native STACK async+posix COMMAND msgr_rpc_tests)

# The layer knows no stack, so the others run only the cases that move bytes or lose sockets.
set(on_every_stack
  --gtest_filter=*EveryPolicy*:*LargeData*:*BrokenSocket*:*BothDirections*:*CancelAcrossFaults*)
msgr_test(rpc_shm LABEL native STACK async+shm COMMAND msgr_rpc_tests ${on_every_stack})
if(WITH_URING)
  msgr_test(rpc_uring LABEL native STACK async+uring COMMAND msgr_rpc_tests ${on_every_stack})
endif()
msgr_test(rpc_standin LABEL standin STACK async+rdma
  COMMAND msgr_rpc_tests_standin ${on_every_stack})
msgr_test(rpc_rdma LABEL rdma STACK async+rdma COMMAND msgr_rpc_tests ${on_every_stack})
