msgr_test_program(msgr_rdma_bulk_tests STANDIN LIBRARIES msgr_rdma_rig SOURCES BulkPathTest.cc)
msgr_test(rdma_bulk LABEL rdma STACK async+rdma COMMAND msgr_rdma_bulk_tests)

# These need no device, or one that misbehaves on demand.
target_sources(msgr_rdma_bulk_tests_standin PRIVATE
  BulkFaultTest.cc BulkModelTest.cc RawBulkPeer.cc RudePeerTest.cc)
msgr_test(rdma_bulk_standin LABEL standin STACK async+rdma COMMAND msgr_rdma_bulk_tests_standin)
