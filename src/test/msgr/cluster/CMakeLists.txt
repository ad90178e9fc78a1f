msgr_test_program(msgr_cluster_tests STANDIN
  SOURCES
    ../auth/Fixtures.cc Authority.cc FakeMonitor.cc RealMonitors.cc
    AuthorizerTest.cc HuntTest.cc MonitorClientTest.cc RealMonitorsTest.cc TicketTest.cc
  LIBRARIES msgr_test_process msgr_test_fixture)

msgr_test(cluster LABEL native COMMAND msgr_cluster_tests --gtest_filter=-RealCluster.*:MonitorsByName.*)
msgr_test(cluster_host_names LABEL native
  COMMAND ${PROJECT_SOURCE_DIR}/examples/objectstore/test/with-own-network.sh
          $<TARGET_FILE:msgr_cluster_tests> --gtest_filter=MonitorsByName.*)
msgr_test(cluster_real LABEL native COMMAND msgr_cluster_tests --gtest_filter=RealCluster.*)

set(on_each_stack --gtest_filter=TicketsOnAStack.*)
set(stacks shm auto)
if(WITH_URING)
  list(APPEND stacks uring)
endif()
foreach(stack IN LISTS stacks)
  msgr_test(cluster_${stack} LABEL native STACK async+${stack}
    COMMAND msgr_cluster_tests ${on_each_stack})
endforeach()
msgr_test(cluster_standin LABEL standin STACK async+rdma
  COMMAND msgr_cluster_tests_standin ${on_each_stack})
msgr_test(cluster_rdma LABEL rdma STACK async+rdma COMMAND msgr_cluster_tests ${on_each_stack})
