# Shows that the oracle can fail. msgr_sim_planted is the simulator with copies of some of the
# library's sources in place of the originals. Each bug replaces one piece of text in a copy, and
# sleeps unless MSGR_PLANTED_BUG names it. So a further bug in one of these files costs no build time.

add_executable(msgr_sim_planted)
target_link_libraries(msgr_sim_planted PRIVATE msgr_sim_main)
target_compile_options(msgr_sim_planted PRIVATE -Og)  # Each bug is caught within a few seeds.
set_target_properties(msgr_sim_planted PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)

# Begins the bugs in a file under src/msg/.
macro(begin_planting file)
  set(original ${PROJECT_SOURCE_DIR}/src/msg/${file})
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/planted/${file})
  file(READ ${original} text)
endmacro()

# plant_bug(NAME REPLACE text WITH text CAUGHT_AS regex). In WITH, PLANTED is true if it is awake.
function(plant_bug name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "REPLACE;WITH;CAUGHT_AS" "")
  string(FIND "${text}" "${arg_REPLACE}" first)
  string(FIND "${text}" "${arg_REPLACE}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "The planted bug ${name} needs '${arg_REPLACE}' exactly once in "
                        "${original}. Update it in ${CMAKE_CURRENT_FUNCTION_LIST_FILE}.")
  endif()
  string(REPLACE PLANTED "msgr::sim::is_planted(\"${name}\")" bug "${arg_WITH}")
  string(REPLACE "${arg_REPLACE}" "${bug}" text "${text}")
  set(text "${text}" PARENT_SCOPE)

  msgr_test(sim_catches_${name} LABEL native
    COMMAND ${CMAKE_COMMAND} -E env MSGR_PLANTED_BUG=${name} $<TARGET_FILE:msgr_sim_planted>)
  set_tests_properties(sim_catches_${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "seed [0-9]+ failed: (${arg_CAUGHT_AS}):")
endfunction()

function(end_planting)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${original})
  file(CONFIGURE OUTPUT ${copy} CONTENT "#include \"test/msgr/sim/PlantedBugs.h\"\n@text@" @ONLY)
  target_sources(msgr_sim_planted PRIVATE ${copy})
  # The linker leaves the original in the archive only if it is an object file of its own.
  set_source_files_properties(${original} TARGET_DIRECTORY msgr_objects
    PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

begin_planting(async/protocol/OutgoingQueue.cc)
plant_bug(dropped_replay CAUGHT_AS "lost|stuck|outcome"
  REPLACE "again.append(unacked_)"
  WITH "PLANTED ? void(unacked_ = MessageQueue()) : again.append(unacked_)")
plant_bug(reply_to_the_next_life CAUGHT_AS "session"
  REPLACE "message->session() != 0" WITH "(!PLANTED && message->session() != 0)")
plant_bug(overeager_ack CAUGHT_AS "lost"
  REPLACE ".seq <= seq" WITH ".seq <= seq + (PLANTED ? 1 : 0)")
end_planting()

begin_planting(async/protocol/Session.cc)
plant_bug(missing_duplicate_check CAUGHT_AS "duplicate"
  REPLACE "seq <= last_received_" WITH "!PLANTED && seq <= last_received_")
plant_bug(flipped_race_rule CAUGHT_AS "race"
  REPLACE "racing_address(own) < racing_address(addresses_of(request))"
  WITH "PLANTED != (racing_address(own) < racing_address(addresses_of(request)))")
plant_bug(lossy_dial_replaced CAUGHT_AS "reset|race"
  REPLACE "established_at_ != 0" WITH "(PLANTED || established_at_ != 0)")
plant_bug(hidden_restart CAUGHT_AS "restart|session|duplicate"
  REPLACE "{.peer_restarted = true}" WITH "{.peer_restarted = !PLANTED}")
end_planting()

begin_planting(async/protocol/Liveness.cc)
plant_bug(cut_while_nobody_waits CAUGHT_AS "false timeout|reset"
  REPLACE "brought == 0" WITH "brought == 0 || PLANTED")
end_planting()

begin_planting(async/protocol/Redial.cc)
plant_bug(early_standby_timeout CAUGHT_AS "reset"
  REPLACE "since_, limits_.standby_timeout" WITH "since_, limits_.standby_timeout / (PLANTED ? 2 : 1)")
end_planting()

begin_planting(async/connection/Dialler.cc)
plant_bug(reset_by_a_garbled_banner CAUGHT_AS "reset"
  REPLACE "!link_->has_read_a_frame()" WITH "!PLANTED && !link_->has_read_a_frame()")
end_planting()

begin_planting(async/connection/ReadyLink.cc)
plant_bug(no_requeue_after_a_fault CAUGHT_AS "lost|stuck|outcome"
  REPLACE "sender_.requeue()" WITH "PLANTED ? void() : sender_.requeue()")
end_planting()

begin_planting(async/connection/AsyncConnection.cc)
plant_bug(eviction_below_the_limit CAUGHT_AS "reset"
  REPLACE "settings.max_standby_sessions" WITH "settings.max_standby_sessions - (PLANTED ? 1 : 0)")
plant_bug(reset_by_a_timeout CAUGHT_AS "reset"
  REPLACE "recovery == protocol::Recovery::close"
  WITH "recovery == protocol::Recovery::close || (PLANTED && reason.code() == Errc::timed_out)")
plant_bug(silent_reset CAUGHT_AS "reset|lost"
  REPLACE "closer_.mark_as_reset()" WITH "PLANTED ? void() : closer_.mark_as_reset()")
plant_bug(no_overdraft CAUGHT_AS "starved"
  REPLACE "set_connected(" WITH "set_connected(!PLANTED && ")
plant_bug(flush_that_does_not_wait CAUGHT_AS "flush"
  REPLACE "room_.account.bytes() != 0" WITH "(!PLANTED && room_.account.bytes() != 0)")
end_planting()

begin_planting(rpc/Caller.cc)
plant_bug(false_cannot_have_run CAUGHT_AS "ran"
  REPLACE "call.may_have_run || call.sent_in != 0 ?"
  WITH "(call.may_have_run && !PLANTED) || call.sent_in != 0 ?")
plant_bug(unsafe_call_repeated CAUGHT_AS "duplicate"
  REPLACE "!call.idempotent" WITH "!call.idempotent && !PLANTED")
plant_bug(cancel_kept_from_the_handler CAUGHT_AS "cancel"
  REPLACE "call.sent_in != 0 ? call.sent_in :" WITH "call.sent_in != 0 && !PLANTED ? call.sent_in :")
plant_bug(late_deadline CAUGHT_AS "overdue"
  REPLACE "!alarm_.rings_by(call.deadline)"
  WITH "!alarm_.rings_by(PLANTED ? TimePoint::max() : call.deadline)")
end_planting()

begin_planting(rpc/StreamState.cc)
plant_bug(cut_stream_looks_complete CAUGHT_AS "lost"
  REPLACE "result = failure_;" WITH "result = PLANTED ? result : failure_;")
plant_bug(close_that_does_not_wait CAUGHT_AS "close"
  REPLACE "? Writing::end_sent :" WITH "? (PLANTED ? Writing::end_seen : Writing::end_sent) :")
plant_bug(window_freed_before_the_read CAUGHT_AS "window"
  REPLACE "result = receive_window_.pop();"
  WITH "result = receive_window_.pop(); PLANTED ? receive_window_.release() : void();")
end_planting()
