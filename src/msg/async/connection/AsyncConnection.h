#pragma once

#include "msg/async/connection/Acceptor.h"
#include "msg/async/connection/Closer.h"
#include "msg/async/connection/Departure.h"
#include "msg/async/connection/Dialler.h"
#include "msg/async/connection/OneSidedCalls.h"
#include "msg/async/connection/ReadyLink.h"
#include "msg/async/connection/Strand.h"

#include "msg/async/protocol/Redial.h"

namespace msgr {

/// A session with one peer, across all its sockets. It holds the phase and wires the parts below
/// together; docs/architecture.md says what each owns.
///
/// The public methods are for any thread, and pass work to the connection's worker through the
/// Strand. So an application's callback only queues work, and no state changes under its caller.
class AsyncConnection final : public Connection,
                              public RoomWaiter,
                              public std::enable_shared_from_this<AsyncConnection>,
                              private Strand::Owner,
                              private Sender::Owner,
                              private SessionOwner {
 public:
  using Ref = std::shared_ptr<AsyncConnection>;

  /// What the application asked for, which dial_again() repeats.
  struct Destination {
    EntityType type = EntityType::any;
    AddressList addresses{};
    ConnectOptions options{};
    bool loopback = false;
    std::optional<HostName> host{};  ///< In place of `addresses`.
    Error malformed{};               ///< Why there is neither.
  };

  /// Makes a connection that dials. If the table has one for that peer by now, returns that.
  static Result<Ref> dial(const std::shared_ptr<MessengerCore>& core,
                          const Destination& destination, const PeerRules& rules);
  /// On the socket's worker. Makes a connection for a peer that has none.
  static Error accept(MessengerCore& core, const PeerRules& rules, const IncomingDial& incoming,
                      bool by_address);
  static Ref make_loopback(const std::shared_ptr<MessengerCore>& core);
  static Ref make_closed(const std::shared_ptr<MessengerCore>& core, Destination destination,
                         const Error& reason);
  /// On the dispatch thread.
  static void dispatch_queued(MessagePtr message);

  /// Only for the functions above.
  AsyncConnection(std::shared_ptr<MessengerCore> core, WorkerSlot& slot, ConnectionInfo info);

  SendResult send_message(MessagePtr message, SendOptions options) override;
  void withdraw(uint64_t tag) override;
  void dial_now() override;
  void send_keepalive() override;
  TimePoint last_keepalive_ack() const override { return status_.last_keepalive_ack; }
  void mark_down(Task done) override;
  void force_reset(Error reason) override;
  void close_after_flush(Completion done) override;
  void mark_disposable() override;
  ConnectionRef dial_again() override;  // In async/Connect.cc, with the rest of connect_to().
  void pause_delivery() override { set_paused(true); }
  void resume_delivery() override { set_paused(false); }
  bool post(Task task) override;
  bool post_after(Duration delay, Task task) override;
  TimePoint now() const override { return status_.now(); }
  void expose(Buffer memory, Access access, Callback<void(Result<Exposure>)> done) override;
  void put(const RemoteKey& key, uint64_t offset, BufferList source, Completion done) override {
    start_transfer({Access::write, key, offset, std::move(source), std::move(done)});
  }
  void get(const RemoteKey& key, uint64_t offset, BufferList destination,
           Completion done) override {
    start_transfer({Access::read, key, offset, std::move(destination), std::move(done)});
  }
  void set_user_state(std::shared_ptr<void> state) override {
    status_.set_user_state(std::move(state));
  }
  ConnectionState state() const override { return status_.state(); }
  SessionId session() const override { return status_.session(); }
  ConnectionInfo info() const override { return status_.info(); }
  bool messenger_answers_calls() const override { return !core_->started || core_->answers_calls; }
  ConnectionStats stats() const override;
  Error last_error() const override { return status_.last_error(); }
  void log(LogLevel level, std::string_view text) const override { status_.log(level, text); }

  /// Has the worker try again everything that the connection may be waiting for.
  void wake() override;
  /// Has the worker judge a socket that the peer has dialled.
  void offer(const IncomingDial& incoming);
  void set_dial_deadline(Duration deadline);
  /// The messenger's options have changed.
  void take_settings();
  /// So have the throttles of the policy that was set for `owner`.
  void take_throttles(EntityType owner);
  void drain(const std::shared_ptr<DrainRound>& round);
  /// Lookups by address or by session no longer find it.
  void hide() { core_->connections.hide(status_.id()); }
  /// Whether the application asked for it, and not a peer's dial.
  bool made_here() const { return destination_ != nullptr; }

 private:
  /// `dialling` includes the pauses between dials. `adopting` lasts from the choice of a peer's
  /// socket until the connection has moved to that socket's worker.
  enum class Phase { fresh, dialling, adopting, ready, loopback, standby, closed };

  // Any thread.
  static Ref make(const std::shared_ptr<MessengerCore>& core, WorkerSlot& slot,
                  ConnectionInfo info);
  Result<Ref> enlist(const PeerRules& rules, const AddressList& filed_under,
                     size_t max_connections);
  std::shared_ptr<void> keep_alive() override { return shared_from_this(); }
  std::shared_ptr<void> untyped_user_state() const override { return status_.user_state(); }
  bool submit(Task task);
  [[gnu::cold]] Error reason_to_refuse(const Message* message) const;
  void submit_or_refuse(Completion action);
  void set_paused(bool paused);
  void start_transfer(RemoteAccess::Transfer transfer);

  // The phase.
  void set_phase(Phase phase);
  void set_rules(const PeerRules& rules);
  void on_wake();
  void follow(protocol::Redial::Action action);
  void evict_from_standby();
  void set_redial_timer();
  bool can_dial() const;
  bool has_work() const;

  // Messages.
  void on_submitted(MessagePtr message) override;
  bool may_enqueue(const Message& message) const;
  void enqueue(MessagePtr&& message);
  void on_alarm() override;
  void on_messages_settled(bool by_peer) override;
  void on_unsent(uint64_t tag) override { notifier_.tell_unsent(tag); }
  void pump_loopback();

  // Gaining a socket.
  void on_peer_type(EntityType type) override;
  void on_peer_restarted(bool discard_queue) override;
  void on_resumed(uint64_t seq) override { sender_.on_ack(seq); }
  void on_link_ready(LinkPtr&& link, const ConnectionInfo& peer, uint64_t socket_id) override;
  void adopt(const IncomingDial& incoming, bool peer_restarted) override;
  void on_own_request(const IncomingDial& incoming) override;
  void on_race_won() override { redial_.owe_dial(); }

  // Losing it.
  void on_race_lost() override;
  void on_better_path() override;
  void on_peer_leaving() override;
  void on_link_lost(const Error& reason, bool hopeless) override;
  void fault(const Error& reason, bool told_to_wait = false);
  void drop_link(const Error& reason);

  // Closing.
  void check_flushed();
  void on_probe_answered() override;
  void reset(const Error& reason) override;
  void close(const Error& reason);
  void finish_closing(const Error& reason);

  const std::shared_ptr<MessengerCore> core_;
  std::unique_ptr<const Destination> destination_;  // Set before other threads know of us.
  std::atomic<bool> woken_ = false;
  Status status_;
  Strand strand_;
  Notifier notifier_{*core_, status_};
  SendRoom room_{*core_, status_, notifier_};

  // Only the worker touches the rest.
  Phase phase_ = Phase::fresh;
  std::shared_ptr<Activity> activity_;
  protocol::Session session_{Policy()};
  SessionParties parties_;
  Sender sender_{*this, status_, room_.account};
  Receiver receiver_{*core_, status_, notifier_.inbox()};
  Dialler dialler_{*this, *core_, status_, session_, parties_};
  Acceptor acceptor_{*this, *core_, status_, session_, parties_};
  ReadyLink ready_link_{*this, *core_, status_, session_, sender_, room_, receiver_};
  protocol::Redial redial_;
  std::unique_ptr<Timer> redial_timer_;
  OneSidedCalls one_sided_{status_, ready_link_};
  Departure departure_{*core_, status_, notifier_, sender_, ready_link_, one_sided_};
  Closer closer_;
};

}  // namespace msgr
