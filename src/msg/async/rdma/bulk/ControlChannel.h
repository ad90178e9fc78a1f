#pragma once

#include <cstring>

#include "msg/async/rdma/queues/SendQueue.h"
#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {

/// The connection's own queue pair, on which the two ends say what goes over the bulk ones.
class ControlChannel {
 public:
  ControlChannel(SendQueue& queue, FlowControl& flow) : queue_(queue), flow_(flow) {}

  FlowControl& flow() const { return flow_; }

  /// Whether send() can take a body of this size now. If not, the endpoint is woken when it may.
  bool reserve(size_t body_bytes) {
    if (!flow_.has_credit_for_step()) {
      flow_.raise(Header::starved);
      return false;
    }
    // One place stays free for feedback.
    return queue_.room() >= 2 && queue_.reserve(sizeof(Header) + body_bytes);
  }

  /// After reserve(). `more` says that another message is waiting.
  void send(Header::Kind kind, Bytes body, bool more = false) {
    if (more && flow_.is_last_step_credit()) {
      flow_.raise(Header::starved);
    }
    const Header header = flow_.stamp(kind);
    const size_t size = sizeof header + body.size();
    std::byte* out = queue_.draft(size);
    std::memcpy(out, &header, sizeof header);
    std::copy_n(body.data(), body.size(), out + sizeof header);
    queue_.post_draft(IBV_WR_SEND, size, SendQueue::Purpose::none);
    queue_.flush();
  }

  /// Returns false if it must be tried again.
  bool try_send(Header::Kind kind, Bytes body) {
    const bool has_room = reserve(body.size());
    if (has_room) {
      send(kind, body);
    }
    return has_room;
  }

 private:
  SendQueue& queue_;
  FlowControl& flow_;
};

}  // namespace msgr::rdma
