# async+auto with made-up candidates, so no device is needed.
add_library(msgr_fake_candidate STATIC FakeCandidate.cc)
target_link_libraries(msgr_fake_candidate PUBLIC msgr_test_support)

msgr_test_program(msgr_select_tests LIBRARIES msgr_fake_candidate msgr_stack_rig
  SOURCES ChoiceTest.cc PathHistoryTest.cc)
msgr_test(select LABEL native COMMAND msgr_select_tests)

msgr_test_program(msgr_select_session_tests LIBRARIES msgr_fake_candidate msgr_test_fixture
  SOURCES WayBackTest.cc)
msgr_test(select_sessions LABEL native COMMAND msgr_select_session_tests)
