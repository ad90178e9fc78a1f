# Shows that the oracle can fail. Each planted bug is a copy of one protocol source with one piece
# of text replaced, linked into a simulator of its own in place of the original.

# plant_bug(NAME FILE source.cc REPLACE text WITH text CAUGHT_AS regex)
function(plant_bug name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "FILE;REPLACE;WITH;CAUGHT_AS" "")
  set(original ${PROJECT_SOURCE_DIR}/src/msg/async/protocol/${arg_FILE})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(READ ${original} text)
  string(FIND "${text}" "${arg_REPLACE}" first)
  string(FIND "${text}" "${arg_REPLACE}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "The planted bug ${name} needs '${arg_REPLACE}' exactly once in "
                        "${original}. Update it in ${CMAKE_CURRENT_FUNCTION_LIST_FILE}.")
  endif()
  string(REPLACE "${arg_REPLACE}" "${arg_WITH}" text "${text}")
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/planted/${name}.cc)
  file(CONFIGURE OUTPUT ${copy} CONTENT "@text@" @ONLY)

  # The linker leaves the original in the archive only if it is an object file of its own.
  set_source_files_properties(${original} TARGET_DIRECTORY msgr_objects
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  add_executable(msgr_sim_${name} ${copy})
  target_link_libraries(msgr_sim_${name} PRIVATE msgr_sim_main)
  set_target_properties(msgr_sim_${name} PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  msgr_test(sim_catches_${name} LABEL native COMMAND msgr_sim_${name})
  set_tests_properties(sim_catches_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "seed [0-9]+ failed: (${arg_CAUGHT_AS}):")
endfunction()

plant_bug(dropped_replay FILE SendQueue.cc
  REPLACE "again.append(unacked_)" WITH "unacked_ = MessageQueue()"
  CAUGHT_AS "lost|stuck|outcome")
plant_bug(missing_duplicate_check FILE Session.cc
  REPLACE "seq <= last_received_" WITH "false"
  CAUGHT_AS "duplicate")
plant_bug(flipped_race_rule FILE Session.cc
  REPLACE "racing_address(own) <" WITH "racing_address(own) >"
  CAUGHT_AS "race")
plant_bug(hidden_restart FILE Session.cc
  REPLACE "{.peer_restarted = true}" WITH "{}"
  CAUGHT_AS "restart|session|duplicate")
plant_bug(reply_to_the_next_life FILE SendQueue.cc
  REPLACE "message->session() != 0" WITH "false"
  CAUGHT_AS "session")
plant_bug(overeager_ack FILE SendQueue.cc
  REPLACE ".seq <= seq" WITH ".seq <= seq + 1"
  CAUGHT_AS "lost")
