#include "msg/async/tcp/TcpReader.h"

#include <cerrno>

#include "msg/async/tcp/IoVectors.h"
#include "msg/async/tcp/TcpSteps.h"

namespace msgr {
namespace {

/// What one socket may read before the worker's other sockets get their turn.
constexpr size_t kTcpReceiveBytesPerTurn = size_t{512} << 10U;
/// For a destination this large, an extra read costs less than copying from the scratch buffer.
constexpr size_t kDirectReadBytes = size_t{32} << 10U;
/// What to read after such a destination: enough for its frame's end and the next frame's head.
constexpr size_t kScratchTailBytes = 512;

}  // namespace

void TcpReader::consider_gathering(const TcpContext& tcp, Worker& worker,
                                   const SocketHandle& socket, size_t destination_bytes) {
  if (destination_bytes >= WakeThreshold::kLeastDestinationBytes && !wake_threshold_ &&
      tcp.may_gather_input && WakeThreshold::suits(socket)) {
    wake_threshold_ = std::make_unique<WakeThreshold>(worker, socket);
  }
}

void TcpReader::receive_into(BufferList destination) {
  if (destination.size() >= kDirectReadBytes) {
    scratch_limit_ = kScratchTailBytes;
  }
  delivery_.receive_into(std::move(destination));
}

TcpReader::Progress TcpReader::read(TcpContext& tcp, const SocketHandle& socket,
                                    const Buffer& scratch) {
  if (delivery_.is_ready() && !held_.empty()) {
    const Buffer held = std::move(held_);
    if (const size_t taken = deliver(tcp, held.bytes()); taken < held.size()) {
      held_ = held.slice(taken);
    }
  }
  Progress progress;
  while (delivery_.is_ready() && progress.bytes < kTcpReceiveBytesPerTurn &&
         read_once(tcp, socket.get(), scratch.data(), progress)) {
  }
  if (wake_threshold_ && progress.bytes > 0) {
    wake_threshold_->await(delivery_.destination().size());
    if (delivery_.destination().empty()) {
      wake_threshold_.reset();
    }
  }
  return progress;
}

/// Returns whether the read was full. A shorter one has emptied the socket.
bool TcpReader::read_once(TcpContext& tcp, int descriptor, std::byte* scratch, Progress& progress) {
  IoVectors vectors(delivery_.destination(), SocketDelivery::kMaxEventBytes);
  const size_t direct = vectors.bytes();
  if (direct == delivery_.destination().size()) {
    vectors.add(scratch, scratch_limit_);
  }
  const ssize_t result = vectors.receive(descriptor);
  if (result <= 0) {
    progress.error = result == 0 ? 0 : errno;
    return false;
  }

  tcp_order.acquire();
  const auto size = static_cast<size_t>(result);
  progress.bytes += size;
  const size_t placed = std::min(size, direct);
  if (size > placed) {
    adapt_scratch_limit(size - placed);
  }
  if (placed > 0) {
    delivery_.report_placed(placed);
  }
  const Bytes extra(scratch, size - placed);
  if (const Bytes rest = extra.subspan(deliver(tcp, extra)); !rest.empty()) {
    held_ = Buffer::copy_of(rest);
    tcp.count_copy(rest.size());
  }
  return size == vectors.bytes();
}

// Reads grow while they fill the scratch buffer, as a stream of small frames does. Otherwise they
// stay small, so that little of a large section is read before the user has given its destination.
void TcpReader::adapt_scratch_limit(size_t filled) {
  if (filled == scratch_limit_) {
    scratch_limit_ = std::min(scratch_limit_ * 4, kScratchBytes);
  } else if (filled < scratch_limit_ / 8 && scratch_limit_ > kPageBytes) {
    scratch_limit_ /= 2;
  }
}

size_t TcpReader::deliver(TcpContext& tcp, Bytes bytes) {
  const size_t taken = delivery_.deliver(bytes, [&tcp](size_t size) { tcp.count_copy(size); });
  return delivery_.is_stopped() ? bytes.size() : taken;
}

void TcpReader::stop() {
  wake_threshold_.reset();
  delivery_.stop();
  held_ = {};
}

}  // namespace msgr
