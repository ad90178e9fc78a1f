#pragma once

#include "msg/async/rdma/Link.h"

namespace msgr::rdma {

/// The user's hold on a link that has opened.
class LinkSocket final : public ConnectedSocket {
 public:
  explicit LinkSocket(std::shared_ptr<Link> link) : link_(std::move(link)) {}
  ~LinkSocket() override { link_->close(); }

  void start(SocketEvents& events) override { link_->start(events); }
  void send(BufferList& bytes) override { link_->send(bytes); }
  void receive_into(BufferList destination) override {
    link_->receive_into(std::move(destination));
  }
  void set_receiving(bool receiving) override { link_->set_receiving(receiving); }
  void shutdown() override { link_->shutdown(); }
  void close() override { link_->close(); }
  SocketInfo info() const override { return link_->info(); }
  RemoteMemory* remote_memory() override { return link_->remote_memory(); }
  void on_session_ready(const SessionHints& hints) override { link_->on_session_ready(hints); }

 private:
  std::shared_ptr<Link> link_;
};

}  // namespace msgr::rdma
