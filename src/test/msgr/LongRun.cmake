# What runs only with MSGR_TEST_LONG=1. Each entry repeats what another test proves on every run.
# Without a sanitizer, the groups native and standin leave out nothing. A new case runs in every
# variant until it is named here.

set(without_long_cases ${CMAKE_CURRENT_LIST_DIR}/support/without-long-cases.sh)

# long_cases(TESTS name... CASES pattern...): those tests leave out those GoogleTest cases.
function(long_cases)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "TESTS;CASES")
  foreach(test IN LISTS arg_TESTS)
    set(long_cases_of_${test} ${long_cases_of_${test}} ${arg_CASES} PARENT_SCOPE)
  endforeach()
endfunction()

# A regular expression for the tests that are left out whole. Every guest shows that
# scripts/rdma-vm works, and rdma_devices_rxe rearranges the network in the same ways.
set(long_tests "^(rdma_vm|rdma_devices_siw)$")

set(largest_message Transfer.EachSectionCarries64Megabytes)
set(largest_stream StackContract.SixtyFourMebibytes*)
set(longest_echo StackContractAlone.TenThousandMessages*)
# A stack knows nothing of policies. This leaves a lossy mix, and a lossless one with failures.
set(further_stress */Stress.*/registered */Stress.*/stateful */Stress.*/peer_reuse
  */Stress.KeepsEveryPromise/peer */Stress.*Delays/stateless)

# The rules of the protocol and of dispatch, which are the same on every stack.
set(above_the_stack
  Authentication.* Corner.* DataChecksum.* Dispatch.* Log.* Policy.* Post.* Restart.* SendReply.*
  Standby.* TypedMessages.* Guarantee.*GarbledBanner* Guarantee.AType* Guarantee.APeerThatIsOver*
  SendQueue.ASenderThatWaits* Throttle.The* Throttle.ThreeDaemons* Throttle.AConnectionsCap*)

# The guest is for what depends on the device. The stand-in runs all of these, and
# stack_contract_rdma runs the contract's on the device.
long_cases(TESTS messenger_rdma CASES ${largest_message} ${further_stress} ${above_the_stack})
long_cases(TESTS stack_contract_auto_cm_no_srq CASES ${largest_stream} ${longest_echo})

if(MSGR_SANITIZE)
  # messenger_uring seldom chooses the ring, so messenger_posix and messenger_uring_batching cover
  # it. The release build runs every seed.
  # objectstore_operations mostly starts processes, and each of its steps has tests of its own.
  # cluster_real mostly waits for Ceph's monitors, and cluster runs the same code on made-up ones.
  string(APPEND long_tests
    "|^(messenger_uring|objectstore_operations|cluster_real|sim_seeds_from_1001)$")

  long_cases(TESTS messenger_shm messenger_uring_batching messenger_standin CASES ${further_stress})
  long_cases(TESTS messenger_shm messenger_uring_batching CASES ${largest_message})
  long_cases(TESTS messenger_shm messenger_uring_batching messenger_standin CASES ${above_the_stack})
  # Each phase and direction stays, for one of the two pairs of policies.
  long_cases(TESTS sim_cuts CASES
    */Peers_FirstConnect_Acceptors* */Peers_Reconnect_Diallers*
    */ClientAndServer_FirstConnect_Diallers* */ClientAndServer_Reconnect_Acceptors*)
  # One variant of each stack keeps them.
  long_cases(CASES ${largest_stream} TESTS
    stack_contract_posix_polling stack_contract_shm_two_copies_polling stack_contract_uring_starved
    stack_contract_rdma_no_srq_standin stack_contract_rdma_offers_standin
    stack_contract_rdma_starved_standin)
  long_cases(CASES ${largest_stream} ${longest_echo} TESTS
    stack_contract_posix_delayed stack_contract_uring stack_contract_auto_standin
    stack_contract_auto_over_uring)
endif()

if(MSGR_SANITIZE MATCHES "thread")
  # Size and number find no more races, and cost most here. ASan runs these.
  long_cases(TESTS messenger_posix messenger_standin CASES ${largest_message})
  long_cases(TESTS messenger_posix CASES */Stress.KeepsEveryPromise/registered
    */Stress.KeepsEveryPromise/stateful */Stress.KeepsEveryPromise/peer_reuse)
  long_cases(TESTS rdma_scale_standin CASES RdmaScale.ThreeHundredPeers*)
  # auth and objectstore_faults run the same threads.
  string(APPEND long_tests "|^(auth_standin|objectstore_files)$")
  # These vary what one thread does, and ASan runs them.
  long_cases(TESTS rdma_faults_standin CASES RdmaDiscovery.* RdmaFailure.AnyStatus*)
  string(APPEND long_tests "|^(config|rdma_model|stack_contract_auto_over_uring)$"
    "|^stack_contract_(rdma_(no_srq|offers)_standin|uring_starved|posix_delayed)$")
  # The cards differ in their limits, not in their threads. Three of them stay.
  string(APPEND long_tests "|^card_(mlx4|irdma_roce|irdma_x722|hns.*|erdma|qedr|cxgb4)_load$")
endif()
