#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

#include "test/msgr/rdma_faults/Gauges.h"
#include "test/msgr/rdma_faults/Load.h"

namespace msgr::test {

/// Fails a test that overruns a receiver, or leaves a descriptor, verbs object or pinned byte.
class RdmaTest : public testing::Test {
 protected:
  RdmaTest();
  ~RdmaTest() override;

  /// Until the test ends. Call it before any messenger starts.
  void limit_locked_memory(uint64_t bytes);

 private:
  size_t descriptors_;
  uint64_t objects_;
  uint64_t pinned_bytes_;
  uint64_t not_ready_events_;
  rlimit locked_memory_{};
};

/// Bulk data then travels as it does with a peer of release 0.1.
inline const std::string kByOffers = " ms_async_rdma_bulk_queue_pair=false";

size_t open_descriptors();
bool mentions(const std::string& text, std::string_view part);

NodeOptions lossy_server(const std::string& options = {});
NodeOptions lossy_client(const std::string& options = {});
NodeOptions lossless_server(const std::string& options = {});
NodeOptions lossless_client(const std::string& options = {});

/// Opens a connection of its own, and returns it once an echo has come back on it.
ConnectionRef dial(Node& client, const Node& server, Where where = Where::current());
std::vector<ConnectionRef> dial_many(Node& client, const Node& server, size_t count,
                                     Where where = Where::current());
void mark_down(const std::vector<ConnectionRef>& connections);

/// Passes messages of every kind both ways, up to one of `largest_bytes`.
void echo_all_sizes(Node& client, const ConnectionRef& connection,
                    size_t largest_bytes = 300 * kKilobyte, Where where = Where::current());

/// Waits until `reading` has stopped changing. Returning early can weaken a test, never fail it.
void await_still(const std::function<uint64_t()>& reading);

}  // namespace msgr::test
