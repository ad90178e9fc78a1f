#pragma once

#include <map>
#include <mutex>

#include "msg/Messenger.h"
#include "msg/async/Greeter.h"
#include "msg/async/connection/Mailbox.h"
#include "msg/async/connection/Receiver.h"
#include "msg/async/connection/RemoteAccess.h"
#include "msg/async/connection/Sender.h"
#include "msg/async/protocol/Liveness.h"
#include "msg/async/protocol/SendWatch.h"

namespace msgr {

/// Joins a Session to its current Link. One worker owns it at a time, and other threads reach it
/// through its mailbox. When a socket on another worker is adopted, the connection moves there.
///
/// The application's callbacks can only queue work here, so no state changes under a caller's
/// feet. The methods are defined by topic:
///   AsyncConnection.cc     the mailbox, sending, and the application's tasks
///   ConnectionStats.cc     what it reports of itself
///   ConnectionClose.cc     events and closing
///   ConnectionDial.cc      dialling, faults and standby
///   ConnectionAccept.cc    judging and adopting a peer's socket
///   ConnectionTraffic.cc   a ready socket's frames and timers
///   ConnectionRemote.cc    one-sided access
class AsyncConnection final : public Connection,
                              public RoomWaiter,
                              public std::enable_shared_from_this<AsyncConnection>,
                              private Link::Owner {
 public:
  using Ref = std::shared_ptr<AsyncConnection>;

  /// Any thread. Finds or makes the connection; one that cannot be made is returned closed.
  static Ref connect(const std::shared_ptr<MessengerCore>& core, EntityType type,
                     AddressList addresses, const ConnectOptions& options);
  static Ref make_loopback(const std::shared_ptr<MessengerCore>& core);
  static Ref make_closed(const std::shared_ptr<MessengerCore>& core, EntityType type,
                         AddressList addresses, Error reason);
  /// On the offer's worker. Makes a connection for a peer that has none.
  static Error accept(MessengerCore& core, const PeerRules& rules, const IncomingDial& offer,
                      bool by_address);
  /// Any thread.
  void consider_soon(const IncomingDial& offer);
  /// On the dispatch thread.
  static void dispatch_queued(MessagePtr message);

  AsyncConnection(std::shared_ptr<MessengerCore> core, WorkerSlot& slot, ConnectionInfo info);

  SendResult send_message(MessagePtr message, SendOptions options) override;
  void send_keepalive() override;
  TimePoint last_keepalive_ack() const override { return last_keepalive_ack_; }
  void mark_down(Task done) override;
  void close_after_flush(Completion done) override;
  void mark_disposable() override;
  void pause_delivery() override { set_paused(true); }
  void resume_delivery() override { set_paused(false); }
  bool post(Task task) override;
  bool post_after(Duration delay, Task task) override;
  void expose(Buffer memory, Access access, Callback<void(Result<Exposure>)> done) override;
  void put(const RemoteKey& key, uint64_t offset, BufferList source, Completion done) override;
  void get(const RemoteKey& key, uint64_t offset, BufferList destination, Completion done) override;
  void set_user_state(std::shared_ptr<void> state) override;
  ConnectionState state() const override { return state_; }
  SessionId session() const override { return session_id_.load(std::memory_order_relaxed); }
  ConnectionInfo info() const override;
  ConnectionStats stats() const override;
  Error last_error() const override;
  void log(LogLevel level, std::string_view text) const override;

  /// Any thread. Has the worker look again at everything that the connection may be waiting for.
  void wake() override;
  bool marked_down() const { return marked_down_.load(std::memory_order_relaxed); }

  /// Any thread. Whether connect() made it, and not a peer's dial.
  bool made_here() const { return made_here_; }

  // For the Sender and the Receiver.
  void count(Counter counter, uint64_t amount) {
    counters_.add(counter, amount);
    slot_->counters.add(counter, amount);
  }
  /// Any thread.
  void record(Latency latency, Duration duration);
  Worker& worker() const { return *slot_->worker; }
  void on_messages_settled();

 private:
  enum class Phase { fresh, dialling, backing_off, adopting, ready, standby, closed };
  enum class Droppable { yes, no };
  enum class Place { in_order, ahead_of_messages };
  struct Closing;

  // AsyncConnection.cc
  std::shared_ptr<void> untyped_user_state() const override;
  Result<Ref> enlist(const PeerRules& rules, const AddressList& filed_under,
                     size_t max_connections);
  void set_rules(const PeerRules& rules);

  bool submit(detail::Bookkeeping& item);
  bool submit(Task task);
  void drain_mailbox();
  void run_taken_mail();
  bool may_enqueue(const Message& message) const;
  void enqueue(MessagePtr message);
  void attend();
  void look_for_room();
  void note_shortage();
  bool holds_wanted_room(bool heard) const;
  void set_paused(bool paused);
  void run_due_tasks();
  void arm_task_timer();

  // ConnectionClose.cc
  void notify(Callback<void(Dispatcher&, const ConnectionRef&)> call,
              Droppable droppable = Droppable::yes, Place place = Place::in_order);
  void report_send_room();
  void run_or_refuse(Completion action);
  void check_flushed();
  void set_phase(Phase phase);
  void publish_closed(const Error& reason);
  void close(const Error& reason);
  void reset(const Error& reason);
  void run_last_event(const Closing& closing);

  // ConnectionDial.cc
  void set_deadline(Duration deadline);
  void begin_dialling(Duration pause = {});
  void dial();
  void set_peer_type(EntityType type);
  void on_authenticated() override;
  void send_request();
  Error on_answer(protocol::Tag tag, Bytes payload);
  Error on_server_ident(const protocol::ServerIdent& ident);
  Error on_goodbye(const protocol::Goodbye& goodbye);
  void on_peer_restarted(bool discard_queue);
  void on_link_failed(const Error& reason, bool hopeless) override;
  void give_up(const Error& reason);
  void on_better_path() override;
  void fault(const Error& reason, bool told_to_wait = false);
  void back_off(Duration longest);
  void stand_by();
  void set_standby_timer();
  void check_standby();
  void drop_link(const Error& reason);
  void send_link_away(const Error& reason);
  bool can_dial() const;
  bool has_work() const;
  void set_timer(TimePoint due);
  void on_timer();

  // ConnectionAccept.cc
  void consider(const IncomingDial& offer);
  bool settle_own_dial(const IncomingDial& offer);
  Error check_owner(const ConnectionInfo& peer) const;
  bool makes_way_for(const ConnectionInfo& peer) const;
  void adopt(const IncomingDial& offer, bool peer_restarted);
  void move_to(WorkerSlot& slot, Task on_arrival);

  // ConnectionTraffic.cc
  void become_ready(const ConnectionInfo& peer, bool resumed);
  Error on_control(protocol::Tag tag, Bytes payload) override;
  Error on_head(protocol::Tag tag, Bytes head, const protocol::SectionSizes& sizes) override;
  Error on_sections(protocol::Tag tag, bool complete) override;
  void on_input_done() override;
  void on_keepalive(const protocol::Stamp& stamp);
  void on_keepalive_ack(const protocol::Stamp& stamp);
  void on_peer_frame();
  void fill() override;
  void write_signals();
  void write_messages();
  void on_written(uint64_t offset, bool stalled) override;
  void watch_sending();
  bool check_sending();
  void check_liveness();
  void offer_to_dispatchers(MessagePtr message);
  void become_loopback();
  void pump_loopback();

  // ConnectionRemote.cc
  void start_transfer(RemoteAccess::Transfer transfer);
  Result<RemoteAccess*> remote_access();
  void after_remote_step(const Error& error);

  const std::shared_ptr<MessengerCore> core_;
  const uint64_t id_;
  bool made_here_ = false;  // Set before other threads know of the connection.

  // Shared with other threads.
  Mailbox mailbox_;
  std::atomic<WorkerSlot*> owner_;  // Null while moving.
  std::atomic<ConnectionState> state_ = ConnectionState::connecting;
  std::atomic<SessionId> session_id_;
  std::atomic<TimePoint> last_keepalive_ack_{};
  std::atomic<unsigned> queued_events_ = 0;
  std::atomic<bool> refusing_ = false;
  std::atomic<bool> marked_down_ = false;
  std::atomic<bool> disposable_ = false;
  std::atomic<bool> woken_ = false;
  std::atomic<bool> keepalive_wanted_ = false;
  std::atomic<bool> send_stalled_ = false;
  std::atomic<size_t> worker_index_;  // Of the latest owner.
  SendAccount send_account_;
  Inbox inbox_;
  SharedCounters counters_;
  SharedLatencies latencies_;
  Sampler queued_sampler_;  // The dispatch thread's.

  /// What the getters report. No message's path takes this mutex.
  mutable std::mutex published_mutex_;
  ConnectionInfo info_;
  Policy published_policy_;
  Error last_error_;
  std::shared_ptr<void> user_state_;
  std::vector<Task> latecomers_;  // Refusals that wait for the last event.
  bool last_event_over_ = false;

  // The owner's.
  WorkerSlot* slot_;
  std::shared_ptr<Activity> activity_;
  Phase phase_ = Phase::fresh;
  MessageQueue taken_mail_;
  Task departure_;  // Set by a task that moves the connection to another worker.
  protocol::Session session_{Policy()};
  Sender sender_;
  Receiver receiver_;
  LinkPtr link_;
  uint64_t socket_id_ = 0;
  std::shared_ptr<RemoteAccess> remote_;  // Made when the link first needs it.
  std::vector<Completion> awaiting_socket_;
  std::unique_ptr<Timer> timer_;
  TimePoint timer_due_ = TimePoint::max();
  TimePoint standby_until_;
  std::multimap<TimePoint, Task> timed_tasks_;
  std::unique_ptr<Timer> task_timer_;
  std::optional<std::string> owner_name_;  // Whom the session belongs to, once it has been made.
  AddressList own_addresses_;              // As the peer has been told them.
  bool owner_had_key_ = false;
  bool loopback_ = false;

  struct Dialling {
    ConnectOptions options;
    Address target;
    uint32_t anonymous_nonce = 0;
    unsigned failures = 0;         // Since the connection was last ready.
    unsigned fruitless_links = 0;  // In a row: ready, but lost before a message moved.
    unsigned requests = 0;         // On this socket.
    Duration backoff{};
    TimePoint give_up_at = TimePoint::max();
    bool owed = false;  // The peer waits for our dial, or the application for its result.
  } dialling_;

  /// What a ready socket has yet to say, beside messages.
  struct Signals {
    uint64_t acked_seq = 0;
    std::vector<protocol::Stamp> echoes;
    bool heartbeat = false;
    bool flush_probe = false;
    bool remote_first = false;  // Messages and carried transfers take turns.
  } signals_;
  protocol::Liveness liveness_;
  protocol::SendWatch send_watch_;
  TimePoint own_shortage_{};  // The latest that it noted in the send budget itself.
  uint64_t incoming_seq_ = 0;
  bool restart_is_latest_news_ = false;  // No message has come since the last one was reported.

  struct Closing {
    std::vector<Completion> completions;
    bool after_flush = false;
    bool probed = false;
    bool flushed = false;
    bool report_reset = false;
    Error lost;  // Why messages were discarded during the flush.
  } closing_;
};

}  // namespace msgr
