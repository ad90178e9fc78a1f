# The meter replaces operator new and pthread_mutex_lock, as the sanitizers do.
if(WITH_RDMA AND NOT MSGR_SANITIZE)
  add_library(msgr_cost_meter OBJECT Costs.cc Meter.cc)
  target_link_libraries(msgr_cost_meter PUBLIC msgr_internal msgr_verbs_standin ${CMAKE_DL_LIBS})

  add_executable(test_costs CostsTest.cc)
  target_link_libraries(test_costs PRIVATE msgr_cost_meter GTest::gtest_main)
  msgr_test(costs LABEL standin COMMAND test_costs)
endif()
