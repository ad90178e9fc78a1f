#include <netinet/in.h>
#include <netinet/tcp.h>

#include <filesystem>

#include "test/msgr/rdma_faults/RdmaTest.h"

namespace msgr::test {
namespace {

using RdmaKeepAlive = RdmaTest;

int option_of(int socket, int level, int name) {
  int value = -1;
  socklen_t length = sizeof value;
  getsockopt(socket, level, name, &value, &length);
  return value;
}

// Both ends of each TCP connection of this process to `server`.
std::vector<int> sockets_to(const Node& server) {
  std::vector<int> sockets;
  const uint16_t port = server.address().socket.port();
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int socket = std::stoi(entry.path().filename());
    const auto port_by = [socket](auto get_name) {
      sockaddr_storage storage{};
      auto* address = reinterpret_cast<sockaddr*>(&storage);
      socklen_t length = sizeof storage;
      return get_name(socket, address, &length) == 0
                 ? SocketAddress::from_native(address, length).port()
                 : 0;
    };
    const int peer_port = port_by(getpeername);
    if (peer_port == port || (peer_port != 0 && port_by(getsockname) == port)) {
      sockets.push_back(socket);
    }
  }
  return sockets;
}

TEST_F(RdmaKeepAlive, BothEndsOfTheSideChannelProbeASilentPeer) {
  for (const std::string type : {"ms_type=async+rdma", "ms_type=async+auto"}) {
    Pair pair(lossy_server(type), lossy_client(type));
    pair.client.round_trip(pair.dialled);
    ASSERT_EQ(pair.dialled->info().stack, "rdma");
    const std::vector<int> sockets = sockets_to(pair.server);
    ASSERT_EQ(sockets.size(), 2U);
    for (const int socket : sockets) {
      EXPECT_EQ(option_of(socket, SOL_SOCKET, SO_KEEPALIVE), 1);
      EXPECT_EQ(option_of(socket, IPPROTO_TCP, TCP_KEEPIDLE), 30);
      EXPECT_EQ(option_of(socket, IPPROTO_TCP, TCP_KEEPINTVL), 5);
      EXPECT_EQ(option_of(socket, IPPROTO_TCP, TCP_KEEPCNT), 6);
    }
  }
}

TEST_F(RdmaKeepAlive, ASessionOverTcpIsLeftToItsHeartbeats) {
  Pair pair(lossy_server("ms_type=async+auto"), lossy_client("ms_type=async+posix"));
  pair.client.round_trip(pair.dialled);
  const std::vector<int> sockets = sockets_to(pair.server);
  ASSERT_EQ(sockets.size(), 2U);
  for (const int socket : sockets) {
    EXPECT_EQ(option_of(socket, SOL_SOCKET, SO_KEEPALIVE), 0);
  }
}

}  // namespace
}  // namespace msgr::test
