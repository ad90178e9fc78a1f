add_library(msgr_simulator OBJECT
  Cluster.cc
  Network.cc
  Node.cc
  Oracle.cc
  OracleDebts.cc
  Process.cc
  Scenario.cc
  SimWorker.cc
  Simulation.cc
  Wire.cc)
target_link_libraries(msgr_simulator PUBLIC msgr_test_support)

add_library(msgr_sim_main OBJECT Main.cc)
target_link_libraries(msgr_sim_main PUBLIC msgr_simulator)
if(WITH_RDMA)
  target_link_libraries(msgr_sim_main PUBLIC RDMA::verbs RDMA::cm)
endif()

add_executable(msgr_sim)
target_link_libraries(msgr_sim PRIVATE msgr_sim_main msgr_simulator)
msgr_test(sim_seeds LABEL native COMMAND msgr_sim --seeds 2000)

msgr_test_program(test_sim
  SOURCES CutTest.cc IdentTest.cc LivenessTest.cc RaceTest.cc ReconnectTest.cc RecoveryTest.cc
          Script.cc
  LIBRARIES msgr_simulator)
target_link_libraries(test_sim PRIVATE msgr_simulator)
msgr_test(sim_sessions LABEL native COMMAND test_sim)

include(PlantedBugs.cmake)
