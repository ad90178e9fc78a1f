# contract_run(NAME STACK OPTIONS LABEL...): the stack contract, once for each label.
function(contract_run name stack options)
  if("rdma" IN_LIST ARGN)
    # One run of RemoteMemory on a device is enough.
    set(filter -RemoteMemoryContract.*)
    if(name STREQUAL "rdma")
      set(filter *)
    endif()
    msgr_test(stack_contract_${name} LABEL rdma STACK ${stack} OPTIONS "${options}"
      COMMAND msgr_stack_tests --gtest_filter=${filter})
  endif()
  if("standin" IN_LIST ARGN)
    msgr_test(stack_contract_${name}_standin LABEL standin STACK ${stack} OPTIONS "${options}"
      COMMAND msgr_stack_tests_standin)
  endif()
endfunction()

contract_run(rdma async+rdma "" rdma standin)
contract_run(auto async+auto "" standin)
contract_run(auto_cm_no_srq async+auto "ms_async_rdma_cm=true ms_async_rdma_support_srq=false" rdma)
contract_run(rdma_no_srq async+rdma "ms_async_rdma_support_srq=false" standin)
contract_run(rdma_offers async+rdma "ms_async_rdma_bulk_queue_pair=false" standin)
contract_run(rdma_starved async+rdma
  "ms_async_rdma_send_buffers=2 ms_async_rdma_bulk_bytes=0 ms_async_rdma_send_queue_len=8" standin)

add_library(msgr_rdma_rig STATIC Rig.cc)
target_link_libraries(msgr_rdma_rig PUBLIC msgr_stack_rig RDMA::headers)

msgr_test_program(msgr_rdma_tests STANDIN LIBRARIES msgr_rdma_rig
  SOURCES BulkTest.cc HandshakeTest.cc RdmaOneSidedTest.cc)
msgr_test(rdma_stack LABEL rdma STACK async+rdma COMMAND msgr_rdma_tests)
msgr_test(rdma_stack_standin LABEL standin STACK async+rdma COMMAND msgr_rdma_tests_standin)

# What needs no device, or one that misbehaves on demand.
add_executable(msgr_rdma_model_tests
  EndpointStateTest.cc FlowControlTest.cc PolicyTest.cc QueuePairTest.cc StrictDeviceTest.cc)
target_link_libraries(msgr_rdma_model_tests PRIVATE
  msgr_rdma_rig msgr_verbs_standin_checks msgr_verbs_standin GTest::gtest_main)
msgr_test(rdma_model LABEL standin STACK async+rdma COMMAND msgr_rdma_model_tests)
