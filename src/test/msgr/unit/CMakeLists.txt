msgr_test_program(msgr_unit_tests SOURCES
  AddressTest.cc
  BufferTest.cc
  CipherTest.cc
  ConfigTest.cc
  DispatchQueueTest.cc
  EncodingTest.cc
  FrameTest.cc
  LivenessTest.cc
  LogTest.cc
  MemoryTest.cc
  SendAccountTest.cc
  ThrottleTest.cc
  WireAddressTest.cc)
msgr_test(unit LABEL native COMMAND msgr_unit_tests)
