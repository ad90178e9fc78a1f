add_library(msgr_test_load STATIC Load.cc)
target_link_libraries(msgr_test_load PUBLIC msgr_test_fixture msgr_test_process)

# The tests that need no injected fault run on both kinds of device.
add_library(test_rdma_faults_objects OBJECT
  CreditFlowTest.cc KeepAliveTest.cc PathProbeTest.cc PinnedMemoryTest.cc ProcessTest.cc
  RdmaTest.cc)
target_link_libraries(test_rdma_faults_objects PUBLIC msgr_test_load GTest::gtest GTest::gtest_main)

add_executable(test_rdma_faults CmFailureTest.cc RealGauges.cc)
foreach(call IN ITEMS create_event_channel create_id bind_addr listen resolve_addr resolve_route
    init_qp_attr connect accept establish get_cm_event)
  target_link_options(test_rdma_faults PRIVATE LINKER:--wrap=rdma_${call})
endforeach()
target_link_libraries(test_rdma_faults PRIVATE test_rdma_faults_objects RDMA::verbs RDMA::cm)
msgr_test(rdma_faults LABEL rdma STACK async+rdma COMMAND test_rdma_faults)

add_executable(test_rdma_faults_standin
  standin/CmEventTest.cc standin/InlineTest.cc standin/PathDeadlineTest.cc
  standin/StalledPathTest.cc
  standin/DiscoveryTest.cc standin/FailureTest.cc standin/ScaleTest.cc standin/StandInGauges.cc
  standin/TimingTest.cc)
target_link_libraries(test_rdma_faults_standin PRIVATE
  test_rdma_faults_objects msgr_verbs_standin_checks msgr_verbs_standin)
# The two slowest parts run apart, so that they can run side by side.
function(faults_on_standin name filter)
  msgr_test(${name} LABEL standin STACK async+rdma
    COMMAND test_rdma_faults_standin --gtest_filter=${filter})
endfunction()
faults_on_standin(rdma_faults_standin "-RdmaMemory.*:RdmaScale.*")
faults_on_standin(rdma_memory_standin "RdmaMemory.*")
faults_on_standin(rdma_scale_standin "RdmaScale.*")
