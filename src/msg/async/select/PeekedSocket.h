#pragma once

#include <memory>
#include <string>

#include "msg/async/SocketDelivery.h"
#include "msg/async/select/Choices.h"

namespace msgr::selection {

/// A TCP socket that is opened, and perhaps read a little, before its user is known. To that user
/// it looks new: start() repeats on_connected() and the bytes that were read.
class PeekedSocket final : public ConnectedSocket, private SocketEvents {
 public:
  /// Starts `tcp`. Until hand_over(), `on_news` is scheduled when the socket opens, reads or ends.
  PeekedSocket(Choices& choices, Worker& worker, std::unique_ptr<ConnectedSocket> tcp,
               Deferred& on_news);

  bool has_opened() const { return opened_; }
  const std::string& peeked() const { return peeked_; }
  /// Set once the socket has ended.
  const Error& end() const { return end_; }
  /// Reading stops after each piece of news, until this call.
  void peek_more() { tcp_->set_receiving(true); }
  /// Ends the peeking. If `as_plain_tcp`, info() tells why no candidate carries the connection.
  void hand_over(bool as_plain_tcp);

  void start(SocketEvents& events) override;
  void send(BufferList& bytes) override { tcp_->send(bytes); }
  void receive_into(BufferList destination) override;
  void set_receiving(bool receiving) override;
  void shutdown() override { tcp_->shutdown(); }
  void close() override;
  SocketInfo info() const override;
  RemoteMemory* remote_memory() override { return tcp_->remote_memory(); }
  void mark_section(uint64_t offset, size_t size) override { tcp_->mark_section(offset, size); }
  Buffer section_memory(uint64_t offset, size_t size) override {
    return tcp_->section_memory(offset, size);
  }
  void on_session_ready(const SessionHints& hints) override { tcp_->on_session_ready(hints); }

 private:
  void on_connected() override;
  void on_data(Bytes bytes) override;
  void on_placed(size_t size) override { user_->on_placed(size); }
  void on_writable() override { user_->on_writable(); }
  void on_closed(Error reason) override;

  void report_news();
  void replay();

  Choices& choices_;
  std::unique_ptr<ConnectedSocket> tcp_;
  Deferred* on_news_;
  std::unique_ptr<Deferred> replay_;
  SocketDelivery delivery_;       // Of `peeked_` only.
  SocketEvents* user_ = nullptr;  // Set once it has been told on_connected().
  std::string peeked_;
  Error end_;
  bool opened_ = false;
  bool replaying_ = true;
  bool plain_tcp_ = false;
};

}  // namespace msgr::selection
