# The contract suite is an object library, so that examples/unix-stack reuses the compiled tests.
file(GLOB contract_sources CONFIGURE_DEPENDS contract/*.cc)
add_library(msgr_stack_contract OBJECT ${contract_sources})
target_link_libraries(msgr_stack_contract PUBLIC msgr_test_support GTest::gtest)

msgr_test_program(msgr_stack_tests STANDIN SOURCES BuiltinSubject.cc
  LIBRARIES msgr_stack_contract $<TARGET_OBJECTS:msgr_stack_contract>)
msgr_test(stack_contract_posix LABEL native STACK async+posix COMMAND msgr_stack_tests)
msgr_test(stack_contract_posix_polling LABEL native STACK async+posix
  OPTIONS "ms_async_polling_us=50 ms_tcp_rcvbuf=256K" COMMAND msgr_stack_tests)
msgr_test(stack_contract_posix_delayed LABEL native STACK async+posix
  OPTIONS "ms_inject_delay_probability=0.05 ms_inject_delay_max=1ms ms_inject_internal_delays=1ms"
  COMMAND msgr_stack_tests)
