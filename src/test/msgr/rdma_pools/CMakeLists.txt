add_executable(msgr_rdma_pool_tests
  BlockPinningTest.cc DeviceThreadTest.cc IdleDeviceTest.cc PoolRig.cc SlotPoolTest.cc)
target_compile_options(msgr_rdma_pool_tests PRIVATE -O0)
target_link_libraries(msgr_rdma_pool_tests PRIVATE
  msgr_rdma_rig msgr_verbs_standin_checks msgr_verbs_standin GTest::gtest_main)
msgr_test(rdma_pools LABEL standin STACK async+rdma COMMAND msgr_rdma_pool_tests)

# It deletes the device, so it has a guest to itself.
add_executable(msgr_device_removal_test DeviceRemovalTest.cc)
target_compile_options(msgr_device_removal_test PRIVATE -O0)
target_link_libraries(msgr_device_removal_test PRIVATE
  msgr_rdma_rig msgr_test_process RDMA::verbs RDMA::cm GTest::gtest_main)
msgr_test(rdma_device_removal LABEL hosts STACK async+rdma
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/rdma-vm $<TARGET_FILE:msgr_device_removal_test>)
