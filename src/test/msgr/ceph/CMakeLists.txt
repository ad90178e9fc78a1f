add_library(msgr_test_ceph STATIC CephMonitor.cc)
target_link_libraries(msgr_test_ceph PUBLIC msgr_test_process)

msgr_test_program(test_ceph
  SOURCES CephCallTest.cc CommandTest.cc CephSessionTest.cc
  LIBRARIES msgr_test_ceph msgr_test_command)
msgr_test(ceph LABEL native COMMAND test_ceph)
if(WITH_URING)
  msgr_test(ceph_uring LABEL native STACK async+uring
    COMMAND test_ceph --gtest_filter=*PingReaches*:*OurDial*:*ARealClient*)
endif()
