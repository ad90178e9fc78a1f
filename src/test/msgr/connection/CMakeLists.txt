msgr_test_program(msgr_connection_tests SOURCES
  CloserTest.cc
  OutgoingQueueTest.cc
  ReadyLinkTest.cc
  RedialTest.cc
  StatusTest.cc
  StrandTest.cc)
msgr_test(connection_parts LABEL native COMMAND msgr_connection_tests)
