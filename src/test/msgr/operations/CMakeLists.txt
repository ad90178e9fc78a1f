msgr_test_program(msgr_operations_tests STANDIN LIBRARIES msgr_test_fixture msgr_test_command
  SOURCES DebugLogTest.cc DrainTest.cc HostNameTest.cc ReconfigureTest.cc)
msgr_test(operations LABEL native STACK async+posix
  COMMAND msgr_operations_tests --gtest_filter=-HostName.*)
msgr_test(host_names LABEL native
  COMMAND ${PROJECT_SOURCE_DIR}/examples/objectstore/test/with-own-network.sh
          $<TARGET_FILE:msgr_operations_tests> --gtest_filter=HostName.*)

set(on_every_stack --gtest_filter=Drain.*Finishes*:Drain.*Lossless*)
msgr_test(drain_shm LABEL native STACK async+shm COMMAND msgr_operations_tests ${on_every_stack})
if(WITH_URING)
  msgr_test(drain_uring LABEL native STACK async+uring
    COMMAND msgr_operations_tests ${on_every_stack})
endif()
msgr_test(drain_standin LABEL standin STACK async+rdma
  COMMAND msgr_operations_tests_standin ${on_every_stack})
msgr_test(drain_rdma LABEL rdma STACK async+rdma COMMAND msgr_operations_tests ${on_every_stack})
