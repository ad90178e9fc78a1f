// Calls of librdmacm that fail, on real verbs. The linker sends them through the wrappers below.
#include <rdma/rdma_cma.h>

#include <atomic>
#include <functional>

#include "test/msgr/rdma_faults/RdmaTest.h"

namespace {

std::atomic<const char*> failing_call = "";
std::atomic<int> calls_until_failure = 0;

bool fails(std::string_view call) {
  if (call == failing_call.load() && --calls_until_failure == 0) {
    errno = ENOMEM;
    return true;
  }
  return false;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-identifier-naming)
#define WRAP(call, failure, parameters, arguments)                                 \
  extern "C" decltype(call) __real_##call;                                         \
  extern "C" decltype(std::function(call))::result_type __wrap_##call parameters { \
    return fails(#call) ? failure : __real_##call arguments;                       \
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

// Returns whether there was an `nth` such call, to fail.
bool connect_despite(const char* call, int nth) {
  const std::string options = "ms_async_rdma_cm=true ms_async_op_threads=1";
  calls_until_failure = nth;
  failing_call = call;
  {
    const Node server(lossless_server(options));
    Node client(lossless_client(options));
    client.round_trip(client.connect_to(server));
  }
  failing_call = "";
  return calls_until_failure <= 0;
}

TEST(RdmaCm, EachCallOfSetUpMayFailWithoutALeak) {
  connect_despite("", 1);  // The library keeps some of what it opens at its first use.
  const size_t descriptors = open_descriptors();
  const uint64_t pinned_bytes = gauges::pinned_bytes();
  for (const char* call :
       {"rdma_create_event_channel", "rdma_create_id", "rdma_bind_addr", "rdma_listen",
        "rdma_resolve_addr", "rdma_resolve_route", "rdma_init_qp_attr", "rdma_connect",
        "rdma_accept", "rdma_establish", "rdma_get_cm_event"}) {
    int nth = 1;
    for (; connect_despite(call, nth); ++nth) {
      ASSERT_EQ(open_descriptors(), descriptors) << call;
      ASSERT_EQ(gauges::pinned_bytes(), pinned_bytes) << call;
    }
    EXPECT_GT(nth, 1) << call << " is never called";
  }
}

}  // namespace
}  // namespace msgr::test
