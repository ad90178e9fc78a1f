# Only scripts/fuzz builds this. It compiles the parsers again, with coverage, and nothing else of
# the library.
option(MSGR_FUZZ "Link the fuzz targets with libFuzzer; needs Clang" OFF)

add_executable(msgr_fuzz EXCLUDE_FROM_ALL
  FakeConnection.cc FrameTargets.cc HandshakeTargets.cc FuzzMain.cc RdmaTargets.cc RpcTargets.cc
  ShmTargets.cc TextTargets.cc TicketTargets.cc)
target_include_directories(msgr_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(msgr_fuzz PRIVATE fmt::fmt OpenSSL::SSL Boost::headers)

if(MSGR_FUZZ)
  set(patterns
    Address.cc Buffer.cc Encoding.cc Entity.cc Error.cc Log.cc RemoteKey.cc auth/*.cc auth/cephx/*.cc
    config/*.cc
    async/protocol/ControlFrames.cc async/protocol/Frame*.cc async/protocol/Handshake.cc
    async/protocol/AuthNegotiation.cc internal/*.cc async/rdma/wire/FlowControl.cc
    async/rdma/wire/PiecesStep.cc async/rdma/wire/RdmaWire.cc async/shm/Ring*.cc os/*.cc
    Connection.cc Message.cc TypedMessage.cc rpc/*.cc async/admin/CommandWire.cc
    ceph/Authorizer.cc ceph/MonitorHost.cc ceph/MonitorWire.cc ceph/TicketMethod.cc)
  list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/src/msg/)
  file(GLOB parsers CONFIGURE_DEPENDS ${patterns})
  target_sources(msgr_fuzz PRIVATE ${parsers})
  set_target_properties(msgr_fuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 20)
  target_compile_options(msgr_fuzz PRIVATE -fsanitize=fuzzer)
  target_link_options(msgr_fuzz PRIVATE -fsanitize=fuzzer)
endif()
