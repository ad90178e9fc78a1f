# The programs that scripts/bench compares msgr with.
add_executable(bench_floor Floor.cc Workload.cc)
target_link_libraries(bench_floor PRIVATE PkgConfig::ISAL)

pkg_check_modules(ZMQ QUIET IMPORTED_TARGET libzmq)
if(ZMQ_FOUND)
  add_executable(bench_zeromq ZeroMq.cc Workload.cc)
  target_link_libraries(bench_zeromq PRIVATE PkgConfig::ZMQ)
endif()
