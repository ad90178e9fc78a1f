add_test(NAME readme_program COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/readme-program.sh)
set_tests_properties(readme_program PROPERTIES LABELS native)

add_test(NAME tutorial_text COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tutorial-text.sh)
set_tests_properties(tutorial_text PROPERTIES LABELS native)
msgr_test_program(msgr_tutorial_tests SOURCES TutorialTest.cc)
msgr_test(tutorial LABEL native COMMAND msgr_tutorial_tests)

foreach(test files faults)
  msgr_test(objectstore_${test} LABEL native
    COMMAND ${PROJECT_SOURCE_DIR}/examples/objectstore/test/${test}.sh $<TARGET_FILE:objectstore>)
endforeach()
if(MSGR_SANITIZE MATCHES thread)
  # ThreadSanitizer keeps four bytes of its own for each of the program's.
  set_property(TEST objectstore_faults APPEND PROPERTY ENVIRONMENT MEMORY_FACTOR=5)
endif()

# The example's sources are built again, since a test must not link both msgr and msgr_internal.
set(example ${PROJECT_SOURCE_DIR}/examples/unix-stack)
add_library(msgr_test_unix_stack STATIC
  ${example}/UnixCandidate.cc ${example}/UnixSocket.cc ${example}/UnixStack.cc)
target_include_directories(msgr_test_unix_stack PUBLIC ${example})
target_link_libraries(msgr_test_unix_stack PUBLIC msgr_internal)

find_package(nlohmann_json REQUIRED)
msgr_test_program(msgr_unix_stack_tests SOURCES UnixStackTest.cc
  LIBRARIES msgr_test_unix_stack msgr_test_command nlohmann_json::nlohmann_json)
msgr_test(unix_stack LABEL native COMMAND msgr_unix_stack_tests)

msgr_test(objectstore_operations LABEL native
  COMMAND ${PROJECT_SOURCE_DIR}/examples/objectstore/test/with-own-network.sh
          ${PROJECT_SOURCE_DIR}/examples/objectstore/test/operations.sh
          $<TARGET_FILE:objectstore> $<TARGET_FILE:msgr_command>)
if(MSGR_SANITIZE)
  # A sanitizer's allocator gives little back to the system.
  set_property(TEST objectstore_operations APPEND PROPERTY ENVIRONMENT MEMORY_FACTOR=40)
endif()

# Most of its time goes to Ceph's own programs, in which a sanitizer finds nothing.
if(MSGR_SANITIZE)
  set_target_properties(mini-rados mini-rados-monitors mini-osd PROPERTIES EXCLUDE_FROM_ALL ON)
else()
  foreach(target IN ITEMS mini-rados mini-rados-monitors mini-osd)
    target_compile_options(${target} PRIVATE -Og)  # Its JSON library is slow to optimise.
  endforeach()
  msgr_test(mini_rados LABEL native
    COMMAND ${PROJECT_SOURCE_DIR}/examples/mini-rados/test/real-cluster.sh
            $<TARGET_FILE:mini-rados> $<TARGET_FILE:mini-osd> $<TARGET_FILE:msgr_command>)
endif()
