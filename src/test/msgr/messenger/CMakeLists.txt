add_library(msgr_test_fixture STATIC fixture/Bulk.cc fixture/Cable.cc fixture/Node.cc fixture/Probes.cc)
target_link_libraries(msgr_test_fixture PUBLIC msgr_test_support GTest::gtest)
