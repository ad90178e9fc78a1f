add_library(msgr_test_support STATIC Environment.cc Pattern.cc)
target_link_libraries(msgr_test_support PUBLIC msgr_internal)
