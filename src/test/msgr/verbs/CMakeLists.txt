add_library(msgr_verbs_standin STATIC
  Cards.cc CmIds.cc ConnectionManager.cc Devices.cc EnumNames.cc Fabric.cc Memory.cc QueuePairs.cc
  Queues.cc StandIn.cc Transfers.cc)
target_include_directories(msgr_verbs_standin PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(msgr_verbs_standin PUBLIC RDMA::headers Threads::Threads)

add_library(msgr_verbs_standin_checks OBJECT Checks.cc)
target_link_libraries(msgr_verbs_standin_checks PUBLIC msgr_verbs_standin GTest::gtest)

add_executable(test_verbs_standin CardsTest.cc StandInTest.cc)
target_link_libraries(test_verbs_standin PRIVATE msgr_verbs_standin_checks GTest::gtest_main)
msgr_test(verbs_standin LABEL standin COMMAND test_verbs_standin)
