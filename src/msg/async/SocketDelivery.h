#pragma once

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "msg/async/Stack.h"

namespace msgr {

/// Hands a socket's incoming bytes to its user by the rules of ConnectedSocket: into the
/// receive_into() destination while there is one, and otherwise through on_data().
///
/// A socket has one as a member, and forwards receive_into() and set_receiving() to it. Bytes in
/// the stack's own memory go to deliver(). A stack may also read straight into destination(), and
/// then calls report_placed(). Those two raise events, so do not call them from within one of the
/// socket's methods. A handler may close the socket, pause it or give it the next destination.
class SocketDelivery {
 public:
  /// The most that deliver() puts into one event, so that the user finds the bytes in the cache.
  static constexpr size_t kMaxEventBytes = size_t{256} << 10U;

  /// Nothing is delivered before this call. After stop() it does nothing.
  void start(SocketEvents& events) { events_ = stopped_ ? nullptr : &events; }
  /// Call it when the socket closes. It drops the destination, so a stack whose device may still
  /// write there must hold a reference of its own.
  void stop() {
    events_ = nullptr;
    stopped_ = true;
    destination_.clear();
  }
  bool is_stopped() const { return stopped_; }
  /// Null before start() and after stop().
  SocketEvents* events() const { return events_; }

  /// Raises no event: on resuming, the socket must schedule the delivery of what has waited.
  void set_receiving(bool receiving) { receiving_ = receiving; }
  bool is_receiving() const { return receiving_; }
  /// Whether the user takes bytes now: started, receiving and not stopped.
  bool is_ready() const { return receiving_ && events_ != nullptr; }

  /// Throws std::logic_error if `destination` is empty, or the previous one is not yet full.
  void receive_into(BufferList destination) {
    if (destination.empty() || !destination_.empty()) {
      throw std::logic_error("receive_into() takes one destination at a time, and no empty one");
    }
    if (!stopped_) {
      destination_ = std::move(destination);
    }
  }
  /// The part that has not been reported as placed. Empty if there is no destination.
  const BufferList& destination() const { return destination_; }
  /// Gives that part up, as when another socket takes over the stream.
  BufferList take_destination() { return std::exchange(destination_, {}); }

  /// Delivers `bytes` for as long as is_ready(), and returns how many the user took. Keep the rest,
  /// and offer it again when the user resumes. `count_copy(size)` is called for each copy into a
  /// destination, for StackStats::copied_bytes.
  template <typename CountCopy>
  size_t deliver(Bytes bytes, CountCopy count_copy) {
    size_t taken = 0;
    while (taken < bytes.size() && is_ready()) {
      size_t size = std::min(bytes.size() - taken, kMaxEventBytes);
      if (destination_.empty()) {
        delivered_bytes_ += size;
        events_->on_data(bytes.subspan(taken, size));
      } else {
        const MutableBytes piece = destination_.buffers().front().bytes();
        size = std::min(size, piece.size());
        std::memcpy(piece.data(), bytes.data() + taken, size);
        count_copy(size);
        report_placed(size);
      }
      taken += size;
    }
    return taken;
  }
  size_t deliver(Bytes bytes) {
    return deliver(bytes, [](size_t /*size*/) {});
  }

  /// Reports that the stack has itself filled the first `size` bytes of destination(), at least
  /// one. Unless is_ready() it does nothing and returns false: call again when the user resumes.
  bool report_placed(size_t size) {
    if (!is_ready()) {
      return false;
    }
    destination_.drop_front(size);  // First, since the handler may give the next destination.
    delivered_bytes_ += size;
    events_->on_placed(size);
    return true;
  }

  /// The offset in the stream of the next byte. The bytes of a running event count as delivered.
  uint64_t delivered_bytes() const { return delivered_bytes_; }

 private:
  SocketEvents* events_ = nullptr;
  BufferList destination_;
  uint64_t delivered_bytes_ = 0;
  bool receiving_ = true;
  bool stopped_ = false;
};

}  // namespace msgr
