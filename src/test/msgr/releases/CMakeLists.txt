# Today's code against each earlier release in releases.txt. An outside program could not link a
# library that was built with a sanitizer.
if(MSGR_SANITIZE)
  return()
endif()

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS releases.txt)
file(STRINGS releases.txt releases REGEX "^[^#]")
foreach(release IN LISTS releases)
  separate_arguments(release)
  list(GET release 0 version)
  set(name release_${version})
  set(here ${CMAKE_CURRENT_SOURCE_DIR})
  set(arguments ${PROJECT_BINARY_DIR} ${release})

  add_test(NAME ${name}_build COMMAND ${here}/build.sh ${arguments})
  set_tests_properties(${name}_build PROPERTIES FIXTURES_SETUP ${name} LABELS builds TIMEOUT 3600)

  add_test(NAME ${name}_examples COMMAND ${here}/examples.sh ${arguments})
  add_test(NAME ${name}_settings COMMAND ${here}/settings.sh ${arguments})
  add_test(NAME ${name}_tcp COMMAND ${here}/talk.sh ${arguments} posix)
  set(checks ${name}_examples ${name}_settings ${name}_tcp)
  if(WITH_RDMA)
    add_test(NAME ${name}_rdma
      COMMAND ${PROJECT_SOURCE_DIR}/scripts/rdma-vm --auto ${here}/talk.sh ${arguments} rdma)
    list(APPEND checks ${name}_rdma)
  endif()
  set_tests_properties(${checks} PROPERTIES FIXTURES_REQUIRED ${name} LABELS releases TIMEOUT 1200)
endforeach()
