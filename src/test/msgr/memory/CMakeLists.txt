# These weigh and limit the C library's heap, which the sanitizers replace.
if(NOT MSGR_SANITIZE)
  msgr_test_program(test_memory
    SOURCES BurstTest.cc ShortageTest.cc
    LIBRARIES msgr_test_command msgr_test_fixture)
  msgr_test(memory LABEL native COMMAND test_memory)
endif()
