msgr_test_program(msgr_unit_tests SOURCES
  AddressTest.cc
  BufferTest.cc
  CipherTest.cc
  ConfigTest.cc
  DispatchQueueTest.cc
  EncodingTest.cc
  ErrorTest.cc
  FrameTest.cc
  LivenessTest.cc
  LogTest.cc
  MemoryTest.cc
  SendAccountTest.cc
  ThrottleTest.cc
  WireAddressTest.cc)
target_compile_definitions(msgr_unit_tests_objects PRIVATE
  MSGR_ERROR_HEADER="${PROJECT_SOURCE_DIR}/src/msg/Error.h")
msgr_test(unit LABEL native COMMAND msgr_unit_tests)
