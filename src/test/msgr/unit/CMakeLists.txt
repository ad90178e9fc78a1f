msgr_test_program(msgr_unit_tests SOURCES
  AddressTest.cc
  BufferTest.cc
  ConfigTest.cc
  EncodingTest.cc
  LogTest.cc
  MemoryTest.cc)
msgr_test(unit LABEL native COMMAND msgr_unit_tests)
