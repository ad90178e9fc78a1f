#pragma once

#include <memory>
#include <optional>

#include "msg/async/rdma/stream/Inbound.h"
#include "msg/async/rdma/stream/OneSided.h"
#include "msg/async/rdma/stream/Outbound.h"
#include "msg/async/rdma/wire/SideChannel.h"

namespace msgr::rdma {

class CmConnection;

/// One RDMA connection, from the creation of its queue pair until the device has let go of its
/// memory, which may be after its socket is gone. It lives on its device context's worker. Whoever
/// holds it must call close().
///
/// LinkSetUp.cc opens it, Endpoint.cc runs it, and LinkTeardown.cc ends it.
class Endpoint final : public std::enable_shared_from_this<Endpoint>,
                       private SideChannel::Listener {
 public:
  /// `client`: it counts against the clients' share of the budget.
  static Result<std::shared_ptr<Endpoint>> create(std::shared_ptr<DeviceContext> device_context,
                                                  Route route, bool client);
  Endpoint(std::shared_ptr<DeviceContext> device_context, Route route);
  ~Endpoint() override;

  const Route& route() const { return route_; }
  /// What to tell the peer.
  QueuePairHello& hello() { return hello_; }

  /// Connects the queue pair. On the listener's side it may add to hello().
  Error connect(const QueuePairHello& peer, const SideChannel& channel, bool dialler);
  /// Takes the channel over. `on_settled` runs when a message has passed each way, or on failure.
  void prove_path(std::unique_ptr<SideChannel> channel, Task on_settled);
  bool was_opened() const { return opened_; }
  const Error& error() const { return error_; }
  /// Told why an endpoint failed before its user is.
  void on_failure(Callback<void(const Error&)> observer) { observer_ = std::move(observer); }

  // As in ConnectedSocket.
  void start(SocketEvents& events);
  void send(BufferList& bytes);
  void receive_into(BufferList destination);
  void set_receiving(bool receiving);
  void shutdown();
  void close();
  SocketInfo info() const { return {.stack = "rdma", .local = local_, .peer = peer_}; }
  RemoteMemory* remote_memory() { return terms_.pulls ? &one_sided_ : nullptr; }
  void on_session_ready(const SessionHints& hints);

  // From the device context.
  void on_completion(const ibv_wc& completion, Slot* slot);
  void on_event(const DeviceEvent& event);
  /// `solicited`: how many messages the SRQ would like from this peer.
  void tick(size_t solicited);
  /// The first cause counts. Nothing is called back from within.
  void fail(Error error);

 private:
  enum class State {
    connecting,
    open,
    lingering,  ///< Closed by the user, while its last bytes get through.
    draining,   ///< The queue pair is in the error state.
    gone,       ///< The queue pair is destroyed.
  };

  Error create_queue_pair(bool client);
  Error check_peer(const QueuePairHello& peer) const;
  Error connect_by_cm(const QueuePairHello& peer);
  void try_to_open();
  void settle();

  void on_record(const Record& record) override;
  void on_foreign_bytes() override;
  void on_channel_failed(const Error& error) override { fail(error); }

  void on_message(Slot* slot, size_t size);
  bool read_message(const Header& header, Bytes body);
  void recycle(Slot* slot);
  void on_request_done(uint64_t request_id);
  void on_request_failed(const ibv_wc& completion);
  void fail_by_request(Error cause);
  void fail_by_protocol();
  void advance();
  void service();
  void report_end();

  void on_timer();
  void stop_queue_pair();
  void destroy_queue_pair();

  const std::shared_ptr<DeviceContext> device_context_;
  const Route route_;
  std::unique_ptr<Deferred> service_;
  std::unique_ptr<Timer> timer_;

  QueuePair pair_;
  FlowControl flow_;
  std::optional<ReceiveQueue> own_receives_;
  CreditShare share_;
  SendQueue queue_;
  Offers offers_;
  Outbound outbound_;
  Delivery delivery_;
  Inbound inbound_;
  OneSided one_sided_;
  std::unique_ptr<SideChannel> channel_;
  std::unique_ptr<CmConnection> cm_;

  QueuePairHello hello_;
  Terms terms_;
  SocketAddress local_;
  SocketAddress peer_;
  Task on_settled_;
  Callback<void(const Error&)> observer_;
  SocketEvents* unannounced_ = nullptr;  // Started, and yet to hear on_connected().

  State state_ = State::connecting;
  Error error_;
  Error suspicion_;  // See on_request_failed().
  bool dialler_ = false;
  bool open_due_ = false;
  bool open_sent_ = false;
  bool open_received_ = false;
  bool opened_ = false;
  bool end_arrived_ = false;  // Ours, at the peer.
  bool input_broken_ = false;
  bool output_broken_ = false;
  bool last_wqe_reached_ = false;
};

}  // namespace msgr::rdma
