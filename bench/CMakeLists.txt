# The programs that scripts/bench runs, beside the msgr command.
add_executable(bench_crowd Crowd.cc)
target_link_libraries(bench_crowd PRIVATE msgr::msgr)

add_executable(bench_urgent Urgent.cc)
target_link_libraries(bench_urgent PRIVATE msgr::msgr)

if(WITH_RDMA)
  add_executable(bench_costs Costs.cc)
  target_link_libraries(bench_costs PRIVATE msgr_cost_meter)
endif()

add_executable(bench_floor Floor.cc Workload.cc)
target_link_libraries(bench_floor PRIVATE PkgConfig::ISAL)

add_executable(bench_ring_floor RingFloor.cc Workload.cc)

pkg_check_modules(ZMQ QUIET IMPORTED_TARGET libzmq)
if(ZMQ_FOUND)
  add_executable(bench_zeromq ZeroMq.cc Workload.cc)
  target_link_libraries(bench_zeromq PRIVATE PkgConfig::ZMQ)
endif()
