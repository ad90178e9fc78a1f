add_executable(test_rdma_devices DeviceListTest.cc RouteOptionsTest.cc TopologyTest.cc)
target_compile_options(test_rdma_devices PRIVATE -O0)
target_link_libraries(test_rdma_devices PRIVATE
  msgr_test_fixture msgr_verbs_standin_checks msgr_verbs_standin GTest::gtest_main)
msgr_test(rdma_devices LABEL standin STACK async+rdma COMMAND test_rdma_devices)

# These rearrange the network, so each has a guest to itself.
foreach(device IN ITEMS rxe siw)
  msgr_test(rdma_devices_${device} LABEL hosts
    COMMAND ${PROJECT_SOURCE_DIR}/scripts/rdma-vm --device ${device} --timeout 600
      ${CMAKE_CURRENT_SOURCE_DIR}/guest-networks.sh $<TARGET_FILE:msgr_command>)
endforeach()
