msgr_test_program(test_auth
  SOURCES Fixtures.cc KeyringTest.cc MethodsTest.cc RegistryTest.cc
  LIBRARIES msgr_test_process)
msgr_test(auth LABEL native COMMAND test_auth)
