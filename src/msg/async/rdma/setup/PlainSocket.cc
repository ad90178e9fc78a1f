#include "msg/async/rdma/setup/PlainSocket.h"

namespace msgr::rdma {

PlainSocket::PlainSocket(WorkerContext& worker_context, std::unique_ptr<SideChannel> channel)
    : channel_(std::move(channel)),
      tcp_(channel_->socket()),
      delivery_(worker_context.tallies().copied_bytes),
      replay_(worker_context.worker().make_deferred([this] { replay(); })) {}

void PlainSocket::start(SocketEvents& events) {
  unannounced_ = delivery_.is_stopped() ? nullptr : &events;
  replay_->schedule();
}

void PlainSocket::replay() {
  if (SocketEvents* events = std::exchange(unannounced_, nullptr)) {
    delivery_.start(*events);
    channel_->hand_over(*events);
    events->on_connected();
    if (channel_->end() && !delivery_.is_stopped()) {
      events->on_closed(channel_->end());
    }
  }
  if (!replaying_ || channel_->end()) {
    return;
  }
  std::string& unread = channel_->unread();
  unread.erase(0, delivery_.deliver(as_bytes(unread)));
  if (unread.empty() && !delivery_.is_stopped()) {
    unread.shrink_to_fit();
    replaying_ = false;
    if (!delivery_.destination().empty()) {
      tcp_.receive_into(delivery_.take_destination());
    }
    tcp_.set_receiving(delivery_.is_receiving());
  }
}

void PlainSocket::receive_into(BufferList destination) {
  if (replaying_) {
    delivery_.receive_into(std::move(destination));
  } else {
    tcp_.receive_into(std::move(destination));
  }
}

void PlainSocket::set_receiving(bool receiving) {
  if (replaying_) {
    delivery_.set_receiving(receiving);
    replay_->schedule();
  } else {
    tcp_.set_receiving(receiving);
  }
}

void PlainSocket::close() {
  unannounced_ = nullptr;
  delivery_.stop();
  channel_->close();
}

SocketInfo PlainSocket::info() const {
  SocketInfo info = tcp_.info();
  info.stack_reason = "the peer dialled over TCP";
  return info;
}

}  // namespace msgr::rdma
