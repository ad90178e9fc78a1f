find_package(nlohmann_json REQUIRED)

msgr_test_program(msgr_monitoring_tests STANDIN
  SOURCES AdminCommandTest.cc AdminSocketTest.cc FormatsTest.cc MetricsPageTest.cc
    OutsideStackTest.cc Scenes.cc StatsCommandTest.cc StatsTest.cc
  LIBRARIES msgr_test_command msgr_test_fixture nlohmann_json::nlohmann_json)
# scripts/test puts promtool there.
target_compile_definitions(msgr_monitoring_tests_objects PRIVATE
  MSGR_PROMTOOL="${PROJECT_BINARY_DIR}/bin/promtool")

msgr_test(monitoring LABEL native COMMAND msgr_monitoring_tests)
msgr_test(monitoring_standin LABEL standin STACK async+rdma
  COMMAND msgr_monitoring_tests_standin --gtest_filter=Stats.*:WhyColumn.APeerThat*)
