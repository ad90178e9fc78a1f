# The library as a guest in the application's process: its end, its standard error, its callbacks.
add_executable(exiting_program ExitingProgram.cc)
target_compile_options(exiting_program PRIVATE -O0)
target_link_libraries(exiting_program PRIVATE msgr::msgr OpenSSL::SSL)

msgr_test_program(test_process
  SOURCES EmptyCallbackTest.cc ExitTest.cc StandardErrorTest.cc
  LIBRARIES msgr_test_command)
target_compile_definitions(test_process_objects PRIVATE
  MSGR_EXITING_PROGRAM="$<TARGET_FILE:exiting_program>")
add_dependencies(test_process exiting_program)
msgr_test(process LABEL native COMMAND test_process)
msgr_test(process_rdma LABEL rdma STACK async+rdma
  COMMAND test_process --gtest_filter=*EndsWithItsOwnStatus/main)
