# contract_run(NAME STACK OPTIONS LABEL...): the stack contract, once for each label.
function(contract_run name stack options)
  if("rdma" IN_LIST ARGN)
    msgr_test(stack_contract_${name} LABEL rdma STACK ${stack} OPTIONS "${options}"
      COMMAND msgr_stack_tests)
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
contract_run(rdma_starved async+rdma
  "ms_async_rdma_send_buffers=2 ms_async_rdma_bulk_bytes=0 ms_async_rdma_send_queue_len=8" standin)
