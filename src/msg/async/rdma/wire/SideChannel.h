#pragma once

#include <memory>
#include <string>

#include "msg/async/Stack.h"
#include "msg/async/rdma/wire/RdmaWire.h"

namespace msgr::rdma {

/// The TCP connection that carries the set-up records, and never any payload. It then stays open,
/// so that the peer's kernel reports the death of its process. TCP's keepalives, which are on for
/// every socket without a session, keep middleboxes from dropping it and reveal a dead host.
class SideChannel final : private SocketEvents {
 public:
  /// None of these may destroy the channel.
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_channel_open() {}
    virtual void on_record(const Record& record) = 0;
    /// The peer speaks something else. Reading has stopped.
    virtual void on_foreign_bytes() = 0;
    /// It closed, or sent a record that is not valid.
    virtual void on_channel_failed(const Error& error) = 0;
  };

  SideChannel(std::unique_ptr<ConnectedSocket> socket, Handler& handler);

  void set_handler(Handler& handler) { handler_ = &handler; }
  /// Records are too few and too small to fill the socket's buffer.
  void send(const Record& record);
  void close();

  const SocketAddress& local() const { return local_; }
  const SocketAddress& peer() const { return peer_; }

 private:
  void on_connected() override;
  void on_data(Bytes bytes) override;
  void on_placed(size_t /*size*/) override {}
  void on_writable() override {}
  void on_closed(Error reason) override;

  bool read_record();

  std::unique_ptr<ConnectedSocket> socket_;
  Handler* handler_;
  SocketAddress local_;
  SocketAddress peer_;
  std::string unread_;
  bool connected_ = false;
};

}  // namespace msgr::rdma
