// Calls of librdmacm that fail, on real verbs. The linker sends them through the wrappers below.
#include <rdma/rdma_cma.h>

#include <atomic>
#include <set>

#include "test/msgr/rdma_faults/RdmaTest.h"

namespace {

std::atomic<int> calls_until_failure = 0;
std::atomic<const char*> failed_call = nullptr;

bool fails(const char* call) {
  if (calls_until_failure > 0 && --calls_until_failure == 0) {
    failed_call = call;
    errno = ENOMEM;
    return true;
  }
  return false;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
#define WRAP(call, failure, parameters, arguments)           \
  extern "C" decltype(call) __real_##call;                   \
  extern "C" auto __wrap_##call parameters {                 \
    return fails(#call) ? failure : __real_##call arguments; \
  }

// clang-format off
WRAP(rdma_create_event_channel, nullptr, (), ())
WRAP(rdma_create_id, -1, (rdma_event_channel* a, rdma_cm_id** b, void* c, rdma_port_space d), (a, b, c, d))
WRAP(rdma_bind_addr, -1, (rdma_cm_id* a, sockaddr* b), (a, b))
WRAP(rdma_listen, -1, (rdma_cm_id* a, int b), (a, b))
WRAP(rdma_resolve_addr, -1, (rdma_cm_id* a, sockaddr* b, sockaddr* c, int d), (a, b, c, d))
WRAP(rdma_resolve_route, -1, (rdma_cm_id* a, int b), (a, b))
WRAP(rdma_init_qp_attr, -1, (rdma_cm_id* a, ibv_qp_attr* b, int* c), (a, b, c))
WRAP(rdma_connect, -1, (rdma_cm_id* a, rdma_conn_param* b), (a, b))
WRAP(rdma_accept, -1, (rdma_cm_id* a, rdma_conn_param* b), (a, b))
WRAP(rdma_establish, -1, (rdma_cm_id* a), (a))
WRAP(rdma_get_cm_event, -1, (rdma_event_channel* a, rdma_cm_event** b), (a, b))
// clang-format on
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)

namespace msgr::test {
namespace {

// Returns the call that failed, or null if there were fewer than `nth`.
const char* connect_despite_call(int nth) {
  const std::string options = "ms_async_rdma_cm=true ms_async_op_threads=1";
  failed_call = nullptr;
  calls_until_failure = nth;
  {
    const Node server(lossless_server(options));
    Node client(lossless_client(options));
    client.round_trip(client.connect_to(server));
  }
  calls_until_failure = 0;
  return failed_call;
}

TEST(RdmaCm, EachCallOfSetUpMayFailWithoutALeak) {
  connect_despite_call(0);  // The library keeps some of what it opens at its first use.
  const size_t descriptors = open_descriptors();
  const uint64_t pinned_bytes = gauges::pinned_bytes();
  std::set<std::string> failed;
  for (int nth = 1; const char* call = connect_despite_call(nth); ++nth) {
    failed.insert(call);
    ASSERT_EQ(open_descriptors(), descriptors) << call;
    ASSERT_EQ(gauges::pinned_bytes(), pinned_bytes) << call;
  }
  EXPECT_EQ(failed.size(), 11U) << testing::PrintToString(failed);
}

}  // namespace
}  // namespace msgr::test
