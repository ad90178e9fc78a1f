#pragma once

#include <memory>
#include <optional>

#include "msg/async/rdma/bulk/BulkPath.h"
#include "msg/async/rdma/queues/CmConnection.h"
#include "msg/async/rdma/stream/ClosingState.h"
#include "msg/async/rdma/stream/Inbound.h"
#include "msg/async/rdma/stream/OneSided.h"
#include "msg/async/rdma/stream/OpeningState.h"
#include "msg/async/rdma/stream/Outbound.h"
#include "msg/async/rdma/wire/SideChannel.h"

namespace msgr::rdma {

/// One end of an RDMA connection: it routes completions to its parts, and does the I/O that its
/// opening and closing states call for. It lives on its device context's worker until the device
/// has let go of its memory, which may be after its socket is gone. Its holder must call close().
class Endpoint final : public std::enable_shared_from_this<Endpoint>,
                       public QueuePairHandler,
                       private SideChannel::Handler {
 public:
  /// `client`: the peer is not a daemon, so the limit on clients' connections applies.
  static Result<std::shared_ptr<Endpoint>> create(std::shared_ptr<DeviceContext> context,
                                                  Route route, bool client);
  Endpoint(std::shared_ptr<DeviceContext> context, Route route);

  /// What to tell the peer.
  QueuePairHello& hello() { return hello_; }
  /// Connects the queue pair. On the listener's side it may add to hello().
  Error connect(const QueuePairHello& peer, const SideChannel& channel, bool dialler);
  /// Takes the channel over. `done` runs when a message has passed each way, or on failure.
  void prove_path(std::unique_ptr<SideChannel> channel, Task done);
  bool was_opened() const { return opening_.is_open(); }
  const Error& error() const { return closing_.error(); }
  /// `observer` hears why the endpoint failed before the socket's user does.
  void on_failure(Callback<void(const Error&)> observer) { observer_ = std::move(observer); }

  // As in ConnectedSocket.
  void start(SocketEvents& events);
  void send(BufferList& bytes);
  void receive_into(BufferList destination);
  void set_receiving(bool receiving);
  void shutdown();
  void close();
  SocketInfo info() const;
  RemoteMemory* remote_memory() { return terms_.pulls ? &one_sided_ : nullptr; }
  void on_session_ready(const SessionHints& hints);
  void mark_section(uint64_t offset, size_t size);
  Buffer section_memory(uint64_t offset, size_t size);

 private:
  using Phase = ClosingState::Phase;

  const Route& route() const override { return route_; }
  void on_completion(const ibv_wc& completion, Slot* slot) override;
  void on_event(const DeviceEvent& event) override;
  void tick(size_t solicited) override;
  void fail(Error error) override;

  void on_record(const Record& record) override;
  void on_foreign_bytes() override;
  void on_channel_failed(const Error& error) override { fail(error); }

  Error create_queue_pair(bool client);
  Error connect_by_cm(const QueuePairHello& peer);
  void end_proof();

  bool is_running() const { return opening_.is_open() && closing_.phase() == Phase::running; }
  bool awaits_peer() const {
    return offered_.awaits_peer() || (bulk_ && bulk_->sender().awaits_peer());
  }
  void on_message(Slot* slot, size_t size);
  bool read_message(const Header& header, Bytes body);
  void recycle(Slot* slot);
  void on_request_done(uint64_t request_id);
  void advance();
  void service();
  void check_bulk_path();
  void report_end();

  std::string describe_failure(const char* reason) const;
  void on_request_failed(ibv_wc_status status);
  void stop_posting();
  void on_timer();
  void stop_queue_pair();
  void destroy_queue_pair();

  const std::shared_ptr<DeviceContext> context_;
  const Route route_;
  std::unique_ptr<Deferred> service_;
  std::unique_ptr<Timer> timer_;  // Nudges a silent acceptor, and ends the phases of closing.
  OpeningState opening_;
  ClosingState closing_;

  QueuePair pair_;
  FlowControl flow_;
  std::optional<ReceiveQueue> own_receives_;  // Only without an SRQ.
  CreditShare share_;
  SendQueue queue_;
  OfferedMemory offered_;
  Outbound outbound_;
  SocketDelivery delivery_;
  Inbound inbound_;
  std::unique_ptr<BulkPath> bulk_;  // If agreed. It then takes the place of offers and pulls.
  OneSided one_sided_;
  std::unique_ptr<SideChannel> channel_;
  std::unique_ptr<CmConnection> cm_;

  QueuePairHello hello_;
  Terms terms_;
  bool dialler_ = false;
  SocketAddress local_;
  SocketAddress peer_;
  Task on_proof_ended_;
  Callback<void(const Error&)> observer_;
  SocketEvents* starting_user_ = nullptr;  // Between start() and on_connected().
};

}  // namespace msgr::rdma
