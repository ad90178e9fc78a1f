add_test(NAME readme_program COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/readme-program.sh)
set_tests_properties(readme_program PROPERTIES LABELS native)

foreach(test files faults)
  msgr_test(objectstore_${test} LABEL native
    COMMAND ${PROJECT_SOURCE_DIR}/examples/objectstore/test/${test}.sh $<TARGET_FILE:objectstore>)
endforeach()
if(MSGR_SANITIZE MATCHES thread)
  # ThreadSanitizer keeps four bytes of its own for each of the program's.
  set_property(TEST objectstore_faults APPEND PROPERTY ENVIRONMENT MEMORY_FACTOR=5)
endif()
