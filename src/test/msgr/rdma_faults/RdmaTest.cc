#include "test/msgr/rdma_faults/RdmaTest.h"

#include <filesystem>

namespace msgr::test {

RdmaTest::RdmaTest()
    : descriptors_(open_descriptors()),
      objects_(gauges::objects()),
      pinned_bytes_(gauges::pinned_bytes()),
      not_ready_events_(gauges::receiver_not_ready_events()) {
  getrlimit(RLIMIT_MEMLOCK, &locked_memory_);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

RdmaTest::~RdmaTest() {
  gauges::enforce_locked_memory_limit(false);
  setrlimit(RLIMIT_MEMLOCK, &locked_memory_);
  EXPECT_EQ(open_descriptors(), descriptors_);
  EXPECT_EQ(gauges::objects(), objects_);
  EXPECT_EQ(gauges::pinned_bytes(), pinned_bytes_);
  EXPECT_EQ(gauges::receiver_not_ready_events(), not_ready_events_);
}

void RdmaTest::limit_locked_memory(uint64_t bytes) {
  const rlimit limit{bytes, locked_memory_.rlim_max};
  if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0) {
    throw std::runtime_error("this test needs a hard `ulimit -l` of 8192 or more");
  }
  gauges::enforce_locked_memory_limit(true);
}

size_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

bool mentions(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

NodeOptions lossy_server(const std::string& options) {
  return osd({Policy::stateless_server(), options});
}
NodeOptions lossy_client(const std::string& options) { return {Policy::lossy_client(), options}; }
NodeOptions lossless_server(const std::string& options) {
  return osd({Policy::stateful_server(), options});
}
NodeOptions lossless_client(const std::string& options) {
  return {Policy::lossless_client(), options};
}

ConnectionRef dial(Node& client, const Node& server, Where where) {
  return dial_many(client, server, 1, where).front();
}

std::vector<ConnectionRef> dial_many(Node& client, const Node& server, size_t count, Where where) {
  std::vector<ConnectionRef> connections(count);
  for (ConnectionRef& connection : connections) {
    connection = client.connect_to(server, {.anonymous = true});
    send(connection, numbered(0, 24, kFastEcho), {}, where);
  }
  for (size_t i = 0; i < count; ++i) {
    client.receive_range(0, 1, 24, where);
  }
  return connections;
}

void mark_down(const std::vector<ConnectionRef>& connections) {
  for (const ConnectionRef& connection : connections) {
    connection->mark_down();
  }
}

void echo_all_sizes(Node& client, const ConnectionRef& connection, size_t largest_bytes,
                    Where where) {
  for (const size_t bytes : {size_t{0}, size_t{100}, 20 * kKilobyte, largest_bytes}) {
    send(connection, numbered(bytes, bytes, kFastEcho), {}, where);
    client.receive_range(bytes, bytes + 1, bytes, where);
  }
}

void await_still(const std::function<uint64_t()>& reading) {
  uint64_t last = reading();
  int repeats = 0;
  await([&] {
    const uint64_t now = reading();
    repeats = std::exchange(last, now) == now ? repeats + 1 : 0;
    return repeats == 8;
  });
}

}  // namespace msgr::test
