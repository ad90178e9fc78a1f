# An outside program could not link a library that was built with a sanitizer.
if(NOT MSGR_SANITIZE)
  add_test(NAME package_installed
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/installed.sh ${PROJECT_BINARY_DIR} $<IF:$<BOOL:${WITH_RDMA}>,ON,OFF>)
  add_test(NAME package_embedded COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/embedded.sh)
  set_tests_properties(package_installed PROPERTIES LABELS package TIMEOUT 1200)
  set_tests_properties(package_embedded PROPERTIES LABELS builds TIMEOUT 3600)
endif()
