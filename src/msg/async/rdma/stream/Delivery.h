#pragma once

#include <cstring>

#include "msg/async/Stack.h"
#include "msg/async/rdma/stream/StackState.h"
#include "msg/os/Assert.h"

namespace msgr::rdma {

/// Hands incoming bytes to a socket's user, as it has asked for them.
class Delivery {
 public:
  explicit Delivery(Tally& copied_bytes) : copied_bytes_(copied_bytes) {}

  /// Null before start() and after stop().
  SocketEvents* events() const { return events_; }
  void start(SocketEvents& events) { events_ = &events; }
  void stop() {
    events_ = nullptr;
    stopped_ = true;
    destination_.clear();
  }
  bool is_stopped() const { return stopped_; }

  void set_receiving(bool receiving) { receiving_ = receiving; }
  bool is_receiving() const { return receiving_; }
  bool is_ready() const { return receiving_ && events_ != nullptr; }

  void receive_into(BufferList destination) {
    MSGR_ASSERT(destination_.empty() && !destination.empty());
    if (!stopped_) {
      destination_ = std::move(destination);
    }
  }
  /// What has not been reported as placed.
  const BufferList& destination() const { return destination_; }
  BufferList take_destination() { return std::move(destination_); }

  /// Returns how many of them the user took before it stopped receiving.
  size_t deliver(Bytes bytes) {
    size_t taken = 0;
    while (taken < bytes.size() && is_ready()) {
      if (destination_.empty()) {
        events_->on_data(bytes.subspan(taken));
        return bytes.size();
      }
      const MutableBytes piece = destination_.buffers().front().bytes();
      const size_t size = std::min(piece.size(), bytes.size() - taken);
      std::memcpy(piece.data(), bytes.data() + taken, size);
      copied_bytes_.add(size);
      taken += size;
      report_placed(size);
    }
    return taken;
  }

  /// For bytes that are at the front of the destination already.
  void report_placed(size_t size) {
    destination_.drop_front(size);
    events_->on_placed(size);
  }

 private:
  Tally& copied_bytes_;
  SocketEvents* events_ = nullptr;
  BufferList destination_;
  bool receiving_ = true;
  bool stopped_ = false;
};

}  // namespace msgr::rdma
