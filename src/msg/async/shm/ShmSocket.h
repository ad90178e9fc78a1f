#pragma once

#include "msg/async/shm/SharedMemory.h"
#include "msg/async/shm/ShmInbound.h"
#include "msg/async/shm/ShmOutbound.h"

namespace msgr::shm {

/// What set-up leaves one end with.
struct SocketParts {
  SharedMemory memory;
  PeerSocket doorbell;
  /// The channel's addresses, by which the messenger knows its peers.
  SocketAddress local;
  SocketAddress peer;
  /// With it this end may make offers, and with `peer_process` it takes them.
  std::optional<Beacon> beacon{};
  std::optional<PeerProcess> peer_process{};
};

/// One connection over two rings. While it has traffic it is *awake*: its worker polls it, and
/// neither end makes a system call. Otherwise it costs the worker nothing, and waits for the
/// doorbell. Before start() it has no handle of its worker, so any thread may destroy it.
class ShmSocket final : public ConnectedSocket, private Poller {
 public:
  ShmSocket(std::shared_ptr<ShmContext> context, Worker& worker, SocketParts parts);
  ~ShmSocket() override { close(); }

  void start(SocketEvents& events) override;
  void send(BufferList& bytes) override;
  void receive_into(BufferList destination) override;
  void set_receiving(bool receiving) override;
  void shutdown() override;
  void close() override;
  SocketInfo info() const override;

 private:
  enum class State : uint8_t { opening, open, closed };

  void open();
  void on_doorbell();
  void drain_doorbell();

  void wake();
  bool poll() override;
  bool prepare_to_sleep() override;
  void count_empty_poll();
  bool receive();

  void end_with_fault(Errc code, std::string_view why);
  void end(Error reason);

  const std::shared_ptr<ShmContext> context_;
  Worker& worker_;
  WorkerCommons& commons_;
  SocketParts parts_;
  ShmInbound inbound_;
  ShmOutbound outbound_;
  /// Started only while the state is `open`.
  SocketDelivery delivery_;
  SocketEvents* events_ = nullptr;

  std::unique_ptr<Watch> watch_;
  /// Opens the socket, and later drains the doorbell once the turn's replies have gone.
  std::unique_ptr<Deferred> end_of_turn_;
  /// Only while awake.
  std::unique_ptr<PollHook> polling_;
  unsigned empty_polls_ = 0;
  TimePoint quiet_since_;

  State state_ = State::opening;
  bool rung_ = false;
  bool input_ended_ = false;
  bool peer_gone_ = false;
};

}  // namespace msgr::shm
