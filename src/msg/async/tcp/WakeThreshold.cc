#include "msg/async/tcp/WakeThreshold.h"

#include <netinet/tcp.h>

#include <algorithm>

namespace msgr {
namespace {

constexpr size_t kMostGatheredBytes = size_t{1} << 20U;
/// The end is read as it comes, so that the message is complete soon after its last byte.
constexpr size_t kPromptTailBytes = size_t{128} << 10U;
constexpr std::chrono::milliseconds kLongestGathering{2};
constexpr std::chrono::microseconds kLongestRoundTrip{1500};

}  // namespace

WakeThreshold::WakeThreshold(Worker& worker, const SocketHandle& socket)
    : worker_(worker), socket_(socket), timer_(worker.make_timer([this] { set(1); })) {}

bool WakeThreshold::suits(const SocketHandle& socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  return getsockopt(socket.get(), IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
         std::chrono::microseconds(info.tcpi_rtt) <= kLongestRoundTrip;
}

void WakeThreshold::await(size_t missing_bytes) {
  if (missing_bytes >= 2 * kPromptTailBytes) {
    set(static_cast<int>(std::min(missing_bytes - kPromptTailBytes, kMostGatheredBytes)));
    timer_->set(worker_.now() + kLongestGathering);
  } else {
    set(1);
    timer_->cancel();
  }
}

// Lowering it makes the kernel report the bytes that are there.
void WakeThreshold::set(int bytes) {
  if (std::exchange(bytes_, bytes) != bytes) {
    socket_.set_option(SOL_SOCKET, SO_RCVLOWAT, bytes);
  }
}

}  // namespace msgr
