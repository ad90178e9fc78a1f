if(NOT WITH_RDMA)
  return()
endif()
set(on_siw ${PROJECT_SOURCE_DIR}/scripts/rdma-vm --device siw)

# siw has no memory windows, so the stack exposes no memory, and the messenger carries put and get.
set(contract -RemoteMemoryContract.*)
string(JOIN : messenger Transfer.* Outcome.* Lossless.* Standby.* Restart.* Race.* CloseAfterFlush.*
  */OneSided.* RemoteKey.* DirectAccess.* CarriedAccess.*)
msgr_test(siw_one_host LABEL siw STACK async+rdma
  COMMAND ${on_siw} ${CMAKE_CURRENT_SOURCE_DIR}/one-host.sh
    $<TARGET_FILE:msgr_stack_tests> ${contract} $<TARGET_FILE:msgr_messenger_tests> ${messenger})

add_executable(test_iwarp_hosts IwarpHostsTest.cc)
target_compile_definitions(test_iwarp_hosts PRIVATE
  MSGR_IWARP_FRAMES="${CMAKE_CURRENT_SOURCE_DIR}/iwarp-frames.sh")
target_link_libraries(test_iwarp_hosts PRIVATE msgr_other_host RDMA::verbs RDMA::cm)
msgr_test(siw_two_hosts LABEL siw STACK async+rdma
  COMMAND ${on_siw} --hosts 2 $<TARGET_FILE:test_iwarp_hosts>)
