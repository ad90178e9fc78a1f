#pragma once

#include <optional>

#include "msg/async/SocketDelivery.h"
#include "msg/async/tcp/TcpContext.h"
#include "msg/async/tcp/WakeThreshold.h"

namespace msgr {

/// Reads a TCP socket with recvmsg(2), straight into the destination if there is one, and delivers
/// the bytes. It belongs to the socket's worker. Its owner passes in what it has anyway, which
/// keeps an idle socket small.
class TcpReader {
 public:
  /// Bytes that have no destination are read into a buffer of this size, which a worker's sockets
  /// share.
  static constexpr size_t kScratchBytes = size_t{256} << 10U;

  struct Progress {
    size_t bytes = 0;
    /// Set if the last read gave nothing: its errno, or 0 at the end of the stream.
    std::optional<int> error{};
  };

  SocketDelivery& delivery() { return delivery_; }
  const SocketDelivery& delivery() const { return delivery_; }

  /// Call it on an open socket before receive_into(). See WakeThreshold.
  void consider_gathering(const TcpContext& tcp, Worker& worker, const SocketHandle& socket,
                          size_t destination_bytes);
  void receive_into(BufferList destination);

  /// Delivers the bytes that it holds. Then it reads until the socket is empty, the user pauses or
  /// other sockets are due their turn.
  Progress read(TcpContext& tcp, const SocketHandle& socket, const Buffer& scratch);
  /// Whether bytes had been read already when a handler paused. They wait for the next read().
  bool holds_bytes() const { return !held_.empty(); }

  /// Returns how many bytes need not be kept: all of them, unless the user has paused.
  size_t deliver(TcpContext& tcp, Bytes bytes);

  /// Call it before the socket is closed.
  void stop();

 private:
  bool read_once(TcpContext& tcp, int descriptor, std::byte* scratch, Progress& progress);
  void adapt_scratch_limit(size_t filled);

  SocketDelivery delivery_;
  /// Only while a long destination is being filled.
  std::unique_ptr<WakeThreshold> wake_threshold_;
  /// How much of the scratch buffer the next read may fill.
  size_t scratch_limit_ = kPageBytes;
  Buffer held_;
};

}  // namespace msgr
