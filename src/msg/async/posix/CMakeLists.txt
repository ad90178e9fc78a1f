# The worker thread, the TCP stack, and what is layered on any stack.
target_sources(msgr_objects PRIVATE
  ../Agenda.cc
  ../BuiltinStacks.cc
  ../FaultInjection.cc
  ../Reactor.cc
  ../SystemError.cc
  ../ThreadWorker.cc
  PosixListener.cc
  PosixSocket.cc
  PosixStack.cc
  TcpContext.cc)

# Keeps Asio's macros and templates away from the other sources.
set_source_files_properties(../Reactor.cc TARGET_DIRECTORY msgr_objects
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(../BuiltinStacks.cc TARGET_DIRECTORY msgr_objects
  PROPERTIES COMPILE_DEFINITIONS MSGR_WITH_RDMA=$<BOOL:${WITH_RDMA}>)

# TSan cannot follow the fences around Asio's handlers. Nothing here relies on them.
if(MSGR_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(../Reactor.cc TARGET_DIRECTORY msgr_objects
    PROPERTIES COMPILE_OPTIONS -Wno-tsan)
endif()
