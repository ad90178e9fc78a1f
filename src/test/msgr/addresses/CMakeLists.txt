msgr_test_program(msgr_address_tests
  SOURCES BindOptionsTest.cc HostsTest.cc Lan.cc RulesTest.cc
          ../auth/Fixtures.cc ../auth/RawPeer.cc ../auth/BareSocket.cc
  LIBRARIES msgr_test_command msgr_test_fixture)
# The user namespace lets any user make the network namespaces that stand for hosts.
msgr_test(addresses LABEL native
  COMMAND unshare --map-root-user --net $<TARGET_FILE:msgr_address_tests>)
