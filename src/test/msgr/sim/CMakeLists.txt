if(MSGR_SANITIZE MATCHES "thread")
  return()  # The simulator has one thread.
endif()

add_library(msgr_simulator STATIC
  cluster/Cluster.cc
  cluster/RpcUser.cc
  cluster/SimNode.cc
  cluster/StreamUser.cc
  network/HostAddresses.cc
  network/Network.cc
  network/SimProcess.cc
  network/SimWorker.cc
  network/Simulation.cc
  network/SocketEnd.cc
  network/WireFrame.cc
  oracle/CallOracle.cc
  oracle/Debts.cc
  oracle/Oracle.cc
  oracle/ResetCauses.cc
  oracle/StateWatcher.cc
  oracle/StreamOracle.cc
  scenario/RpcTraffic.cc
  scenario/Scenario.cc
  scenario/Siege.cc
  scenario/Troubles.cc
  scenario/World.cc)
target_link_libraries(msgr_simulator PUBLIC msgr_test_support)
if(MSGR_SANITIZE)
  # Unoptimised, the simulator would take longer than the code that it tests.
  target_compile_options(msgr_simulator PRIVATE -O1)
endif()

add_library(msgr_sim_main OBJECT scenario/SimMain.cc)
target_link_libraries(msgr_sim_main PUBLIC msgr_simulator msgr_test_support msgr_internal)
if(WITH_RDMA)
  target_link_libraries(msgr_sim_main PUBLIC RDMA::verbs RDMA::cm)
endif()

add_executable(msgr_sim)
target_link_libraries(msgr_sim PRIVATE msgr_sim_main)
foreach(first 1 1001)
  msgr_test(sim_seeds_from_${first} LABEL native COMMAND msgr_sim --first ${first} --seeds 1000)
endforeach()

msgr_test_program(msgr_sim_tests
  SOURCES cases/BudgetTest.cc cases/CutTest.cc cases/DeadPeerTest.cc cases/HandshakeLimitTest.cc
          cases/IdentTest.cc cases/RaceTest.cc cases/ReconnectTest.cc cases/RecoveryTest.cc
          cases/Script.cc
  LIBRARIES msgr_simulator)
msgr_test(sim_cuts LABEL native COMMAND msgr_sim_tests --gtest_filter=*CutAtEveryByte*)
msgr_test(sim_sessions LABEL native COMMAND msgr_sim_tests --gtest_filter=-*CutAtEveryByte*)

# A simulated worker has no threads, descriptors or pollers, so the rest of the suite cannot apply.
msgr_test_program(msgr_sim_worker_tests
  SOURCES cases/SimWorkerSubject.cc network/SimWorker.cc network/Simulation.cc
          ../worker/contract/TurnsTest.cc)
msgr_test(worker_contract_simulated LABEL native COMMAND msgr_sim_worker_tests)

option(MSGR_PLANT_BUGS "Test the simulator with planted bugs, which compiles their files twice" ON)
if(MSGR_PLANT_BUGS)
  include(PlantedBugs.cmake)
endif()
