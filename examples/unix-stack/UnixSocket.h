#pragma once

#include <msg/async/SocketDelivery.h>
#include <msg/async/Stack.h>

namespace unix_stack {

/// One end of a connection.
class UnixSocket final : public msgr::ConnectedSocket {
 public:
  /// Gives a connected descriptor, and fills in the addresses.
  using Dial = msgr::Callback<msgr::Result<int>(msgr::SocketInfo&)>;

  /// Takes over an accepted descriptor.
  UnixSocket(msgr::Worker& worker, int descriptor, msgr::SocketInfo info)
      : worker_(worker), descriptor_(descriptor), info_(std::move(info)) {}
  /// Calls `dial` when it is started.
  UnixSocket(msgr::Worker& worker, Dial dial) : worker_(worker), dial_(std::move(dial)) {}
  ~UnixSocket() override { close(); }

  void start(msgr::SocketEvents& events) override;
  void send(msgr::BufferList& bytes) override;
  void receive_into(msgr::BufferList destination) override;
  void set_receiving(bool receiving) override;
  void shutdown() override;
  void close() override;
  msgr::SocketInfo info() const override { return info_; }

 private:
  msgr::Error open();
  void receive();
  void end(msgr::Error reason);

  msgr::Worker& worker_;
  Dial dial_;
  int descriptor_ = -1;
  msgr::SocketInfo info_;
  msgr::SocketDelivery delivery_;
  std::unique_ptr<msgr::Deferred> first_event_;
  std::unique_ptr<msgr::Watch> watch_;
};

}  // namespace unix_stack
