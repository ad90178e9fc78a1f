#pragma once

#include <msg/async/SocketDelivery.h>
#include <msg/async/Stack.h>

#include <atomic>

namespace unix_stack {

/// What the sockets of one stack have in common. The figures are atomic because every worker
/// changes them, and any thread may call stats().
struct Shared {
  int send_buffer_bytes = 0;
  std::atomic<uint64_t> sockets_opened = 0;
  std::atomic<uint64_t> open_sockets = 0;
  std::atomic<uint64_t> short_sends = 0;
};

/// One end of a connection.
class UnixSocket final : public msgr::ConnectedSocket {
 public:
  /// Gives a connected descriptor, and fills in the addresses.
  using Dial = msgr::Callback<msgr::Result<int>(msgr::SocketInfo&)>;

  /// Takes over a connected descriptor.
  UnixSocket(msgr::Worker& worker, std::shared_ptr<Shared> shared, int descriptor,
             msgr::SocketInfo info)
      : worker_(worker),
        shared_(std::move(shared)),
        descriptor_(descriptor),
        info_(std::move(info)) {}
  /// Calls `dial` when it is started.
  UnixSocket(msgr::Worker& worker, std::shared_ptr<Shared> shared, Dial dial)
      : worker_(worker), shared_(std::move(shared)), dial_(std::move(dial)) {}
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
  std::shared_ptr<Shared> shared_;
  Dial dial_;
  int descriptor_ = -1;
  msgr::SocketInfo info_;
  msgr::SocketDelivery delivery_;
  std::unique_ptr<msgr::Deferred> first_event_;
  std::unique_ptr<msgr::Watch> watch_;
};

}  // namespace unix_stack
