msgr_test(stack_contract_shm LABEL native STACK async+shm COMMAND msgr_stack_tests)
# As between different users.
msgr_test(stack_contract_shm_two_copies_polling LABEL native STACK async+shm
  OPTIONS "ms_async_shm_single_copy=never ms_async_polling_us=50" COMMAND msgr_stack_tests)
msgr_test(messenger_shm LABEL native STACK async+shm COMMAND msgr_messenger_tests)

msgr_test_program(msgr_shm_tests
  SOURCES Mappings.cc RingTest.cc ScribblerTest.cc ShmSetUpTest.cc ShmMessengerTest.cc
          ../addresses/Lan.cc
  LIBRARIES msgr_stack_rig msgr_test_command msgr_test_fixture)
# The user namespace lets any user make the namespaces that stand for hosts and containers.
msgr_test(shm LABEL native STACK async+shm
  COMMAND unshare --map-root-user $<TARGET_FILE:msgr_shm_tests>)
msgr_test(shm_users LABEL native
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/users.sh $<TARGET_FILE:msgr_command>)
