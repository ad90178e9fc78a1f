add_library(msgr_test_process STATIC Process.cc)
target_link_libraries(msgr_test_process PUBLIC msgr_test_support)

add_library(msgr_test_command STATIC Command.cc)
target_link_libraries(msgr_test_command PUBLIC msgr_test_process GTest::gtest)
target_compile_definitions(msgr_test_command PRIVATE MSGR_COMMAND="$<TARGET_FILE:msgr_command>")
add_dependencies(msgr_test_command msgr_command)

msgr_test_program(test_command
  SOURCES BenchCallsTest.cc BenchTest.cc CephConfTest.cc DevicesTest.cc KeysTest.cc PingTest.cc
          SelftestTest.cc ServeTest.cc UsageTest.cc
          ${PROJECT_SOURCE_DIR}/src/tools/common/PortCounters.cc
          ${PROJECT_SOURCE_DIR}/src/tools/common/Requests.cc
  LIBRARIES msgr_test_command)
msgr_test(command LABEL native COMMAND test_command)

# Each process is slow to start in an emulated guest, so only what depends on the stack runs there.
string(JOIN : on_rdma
  Bench.VerifiesSmallAndLargePayloads
  Bench.LosesNothingOfALosslessSessionWhileSocketsBreak
  Bench.VerifiesPutsAndGets
  DevicesCommand.*
  Ping.ShowsTheStackTheServersTextAndEachRoundTrip
  Ping.SaysAtOnceThatNothingListens
  Selftest.PassesEveryStepAndReportsWhatItRanOn)
msgr_test(command_rdma LABEL rdma STACK async+rdma COMMAND test_command --gtest_filter=${on_rdma})
