set(rdma_vm ${PROJECT_SOURCE_DIR}/scripts/rdma-vm)

# It has main().
add_library(msgr_other_host STATIC OtherHost.cc)
target_link_libraries(msgr_other_host PUBLIC msgr_test_load GTest::gtest)

add_executable(test_two_hosts TwoHostsTest.cc)
target_link_libraries(test_two_hosts PRIVATE msgr_other_host RDMA::verbs RDMA::cm)
msgr_test(two_hosts LABEL hosts STACK async+rdma
  COMMAND ${rdma_vm} --hosts 2 $<TARGET_FILE:test_two_hosts>)

msgr_test(rdma_vm LABEL hosts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/rdma-vm-test.sh ${rdma_vm})
