add_executable(msgr_echo_server EchoServer.cc)
target_link_libraries(msgr_echo_server PRIVATE msgr_test_fixture)
if(WITH_RDMA)
  target_link_libraries(msgr_echo_server PRIVATE RDMA::verbs RDMA::cm)
endif()

msgr_test_program(msgr_auth_tests STANDIN
  SOURCES
    AccessTest.cc CephxTest.cc ExhaustionTest.cc Fixtures.cc KeyringTest.cc LimitsTest.cc
    MethodsTest.cc RawPeer.cc RegistryTest.cc ReloadTest.cc RotationTest.cc TamperTest.cc
    BareSocket.cc KeyEditTest.cc LiveRotationTest.cc
    Aes256kTest.cc
  LIBRARIES msgr_test_ceph msgr_test_fixture)
target_compile_definitions(msgr_auth_tests_objects PRIVATE
  MSGR_ECHO_SERVER="$<TARGET_FILE:msgr_echo_server>")
add_dependencies(msgr_auth_tests msgr_echo_server)

msgr_test(auth LABEL native COMMAND msgr_auth_tests --gtest_filter=-Exhaustion.*)
msgr_test(auth_exhaustion LABEL native COMMAND msgr_auth_tests --gtest_filter=Exhaustion.*)

msgr_test(auth_standin LABEL standin STACK async+rdma
  COMMAND msgr_auth_tests_standin --gtest_filter=Entry.*:Ownership.*:Capture.*:Tampering.*:Limits.*)

# A sample of those, since every connection is slow to make in the guest.
string(JOIN : sample Entry.AKeyring* Entry.AWrongKeyAnd* Ownership.Either* Capture.OfSecure*
  Tampering.ARe* Limits.AnOversized*)
msgr_test(auth_rdma LABEL rdma STACK async+rdma COMMAND msgr_auth_tests --gtest_filter=${sample})
