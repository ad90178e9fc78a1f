#include "msg/async/connection/AsyncConnection.h"

#include <fmt/core.h>

#include <new>

#include "msg/async/connection/Loopback.h"
#include "msg/async/memory/Reserve.h"
#include "msg/auth/AuthRegistry.h"

namespace msgr {
namespace {

using protocol::Redial;

Error closed_here() { return {Errc::closed, "the connection was closed by this end"}; }

bool is_refusal(Errc code) {
  return code == Errc::refused || code == Errc::over_limit || code == Errc::missing_features ||
         code == Errc::wrong_peer || code == Errc::unknown_host;
}

ConnectionInfo known_only_by(const AsyncConnection::Destination& destination) {
  ConnectionInfo info;
  info.peer_name.type = destination.type;
  info.peer_addresses = destination.addresses;
  info.peer_host = destination.host ? destination.host->to_string() : "";
  return info;
}

Redial::Limits redial_limits(const MessengerSettings& settings) {
  return {settings.initial_backoff, settings.max_backoff, settings.ready_timeout,
          settings.standby_timeout};
}

}  // namespace

AsyncConnection::AsyncConnection(std::shared_ptr<MessengerCore> core, WorkerSlot& slot,
                                 ConnectionInfo info)
    : core_(std::move(core)),
      status_(core_->tick(), std::move(info), slot, core_->log),
      strand_(*this, slot),
      redial_(redial_limits(core_->settings)) {}

AsyncConnection::Ref AsyncConnection::make(const std::shared_ptr<MessengerCore>& core,
                                           WorkerSlot& slot, ConnectionInfo info) {
  Ref made = std::make_shared<AsyncConnection>(core, slot, std::move(info));
  made->status_.set_connection(made);
  return made;
}

/// Makes the connection known to other threads, unless the table has one for the peer already.
Result<AsyncConnection::Ref> AsyncConnection::enlist(const PeerRules& rules,
                                                     const AddressList& filed_under,
                                                     size_t max_connections) {
  activity_ = core_->activity.lock();
  if (!activity_) {
    return Error(Errc::closed, "the messenger has been shut down");
  }
  set_rules(rules);
  ConnectionTable& table = core_->connections;
  Result<Ref> listed =
      dialler_.by_name() && !dialler_.anonymous()
          ? table.add_named(status_.id(), shared_from_this(), info().peer_host)
          : table.add(status_.id(), shared_from_this(), filed_under, max_connections);
  if (listed && core_->reconfigured_at > status_.id()) {
    (*listed)->take_settings();  // That change did not find us in the table.
  }
  return listed;
}

Result<AsyncConnection::Ref> AsyncConnection::dial(const std::shared_ptr<MessengerCore>& core,
                                                   const Destination& destination,
                                                   const PeerRules& rules) {
  const ConnectOptions& options = destination.options;
  WorkerSlot& slot = options.worker ? core->slots.at(*options.worker) : core->next_slot();
  const Ref made = make(core, slot, known_only_by(destination));
  made->destination_ = std::make_unique<Destination>(destination);
  made->dialler_.set_options(options, destination.host);
  if (options.deadline) {
    made->redial_.set_deadline(*options.deadline, made->status_.now());
    made->redial_.owe_dial();
  }
  Result<Ref> listed =
      made->enlist(rules, options.anonymous ? AddressList() : destination.addresses, SIZE_MAX);
  if (listed && *listed == made) {
    made->submit([self = made.get()] {
      if (self->phase_ == Phase::fresh && !self->status_.marked_down) {
        self->follow(self->redial_.begin(self->status_.now()));
      }
    });
  }
  return listed;
}

Error AsyncConnection::accept(MessengerCore& core, const PeerRules& rules,
                              const IncomingDial& incoming, bool by_address) {
  const Ref made = make(core.activity.lock()->core, *incoming.slot, incoming.info);
  const Result<Ref> listed =
      made->enlist(rules, by_address ? incoming.info.peer_addresses : AddressList(),
                   core.settings.max_connections);
  if (listed) {
    *listed == made ? made->adopt(incoming, false) : (*listed)->offer(incoming);
  }
  return listed.error();
}

AsyncConnection::Ref AsyncConnection::make_loopback(const std::shared_ptr<MessengerCore>& core) {
  const ConnectionInfo info = known_only_by({core->name.type, core->addresses.get()});
  const Ref made = make(core, core->next_slot(), as_loopback(info, *core));
  const Destination own{core->name.type, info.peer_addresses, {}, true};
  made->destination_ = std::make_unique<Destination>(own);
  made->set_phase(Phase::loopback);
  const Result<Ref> listed = made->enlist({Policy::lossless_client(), nullptr}, {}, SIZE_MAX);
  return listed ? made : make_closed(core, own, listed.error());
}

AsyncConnection::Ref AsyncConnection::make_closed(const std::shared_ptr<MessengerCore>& core,
                                                  Destination destination, const Error& reason) {
  Ref made = make(core, core->slots.front(), known_only_by(destination));
  made->destination_ = std::make_unique<Destination>(std::move(destination));
  made->phase_ = Phase::closed;
  made->strand_.close();
  made->status_.set_closed(reason);
  made->status_.end_last_event();
  return made;
}

// The application's calls.

bool AsyncConnection::submit(Task task) {
  return !core_->fork_guard->in_child() && strand_.submit(std::move(task));
}

/// Runs `action` on the worker with no error. If the connection has closed, it gets the reason,
/// after the connection's last event.
void AsyncConnection::submit_or_refuse(Completion action) {
  const auto shared = std::make_shared<Completion>(std::move(action));
  if (submit([shared] { (*shared)({}); })) {
    return;
  }
  if (core_->fork_guard->in_child()) {
    (*shared)(ForkGuard::error());
    return;
  }
  Task event = [self = shared_from_this(), shared] { (*shared)(self->status_.refusal()); };
  // The strand closes a little before the last event is queued, and this must not overtake it.
  if (!status_.run_after_last_event(event) &&
      !core_->dispatch_queue->push_event(notifier_.inbox(), event)) {
    event();
  }
}

SendResult AsyncConnection::send_message(MessagePtr message, SendOptions options) {
  if (!message || core_->fork_guard->in_child() || status_.refusing_sends ||
      message->size() > core_->settings.max_message_bytes) {
    return {reason_to_refuse(message.get()), std::move(message)};
  }
  const SendAccount::Charge charge = charge_of(*message, MessageAccess::weigh(*message));
  if (const SendAccount::Refusal refusal = room_.account.take(charge)) {
    wake();
    // A close that has missed this refusal will report no room.
    return {state() == ConnectionState::closed ? status_.refusal() : refusal.to_error(),
            std::move(message)};
  }
  // A flush waits for all the room that is taken. So either it sees ours, or we see it here.
  if (!status_.refusing_sends) {
    detail::Bookkeeping& noted = notes(*message);
    noted.on_outcome = std::move(options.on_outcome);
    noted.tag = options.tag;
    noted.expires_at = options.expires_at.value_or(TimePoint::max());
    noted.written = false;
    const SessionId received_in = std::exchange(noted.session, options.session);
    if (strand_.may_run_inline() && may_enqueue(*message)) {
      enqueue(std::move(message));
      return {};
    }
    if (strand_.submit(message)) {
      return {};
    }
    noted.on_outcome = {};
    noted.session = received_in;
  }
  room_.account.give_back(charge);
  wake();
  return {status_.refusal(), std::move(message)};
}

Error AsyncConnection::reason_to_refuse(const Message* message) const {
  if (message == nullptr) {
    return {Errc::invalid_argument, "there is no message to send"};
  }
  if (core_->fork_guard->in_child()) {
    return ForkGuard::error();
  }
  if (status_.refusing_sends) {
    return status_.refusal();
  }
  return {Errc::too_large, fmt::format("a message of {} bytes is over ms_max_message_bytes ({})",
                                       message->size(), core_->settings.max_message_bytes.get())};
}

void AsyncConnection::withdraw(uint64_t tag) {
  if (tag == 0 || core_->fork_guard->in_child()) {
    return;
  }
  if (!strand_.may_run_inline()) {
    submit([this, tag] {
      sender_.withdraw(tag);
      sender_.report_dropped();
    });
  } else if (sender_.withdraw(tag)) {
    // At once, or the end of this turn would write them. But no callback runs under our caller.
    submit([this] { sender_.report_dropped(); });
  }
}

void AsyncConnection::dial_now() {
  submit([this] {
    if (const std::optional<Redial::Action> action = redial_.hurry(status_.now())) {
      follow(*action);
    } else if (phase_ == Phase::standby && can_dial()) {
      redial_.owe_dial();
      on_wake();
    }
  });
}

void AsyncConnection::take_settings() {
  room_.account.set_limit(
      core_->settings.send_queue_bytes);  // At once, for the caller's next send.
  submit([this] {
    room_.watch.set_timeout(core_->settings.send_stall_timeout);
    redial_.set_limits(redial_limits(core_->settings), status_.now());
    set_redial_timer();
    if (phase_ == Phase::ready) {
      ready_link_.take_settings();
    } else if (phase_ == Phase::standby) {
      evict_from_standby();
    }
    on_wake();
  });
}

void AsyncConnection::take_throttles(EntityType owner) {
  submit([this, owner] {
    if (phase_ != Phase::loopback && core_->policies.governs(owner, status_.peer_type())) {
      const PeerRules rules = core_->policies.get(status_.peer_type());
      receiver_.change_throttles(rules);
      status_.set_throttles(rules.policy);
    }
  });
}

void AsyncConnection::send_keepalive() {
  status_.keepalive_wanted = true;
  wake();
}

void AsyncConnection::mark_disposable() {
  status_.disposable = true;
  wake();
}

void AsyncConnection::set_paused(bool paused) {
  if (!core_->fork_guard->in_child()) {
    core_->dispatch_queue->set_paused(notifier_.inbox(), paused);
    wake();
  }
}

void AsyncConnection::wake() {
  if (!woken_.exchange(true)) {
    submit([this] {
      woken_ = false;
      on_wake();
    });
  }
}

bool AsyncConnection::post(Task task) {
  return state() != ConnectionState::closed && (!task || submit(std::move(task)));
}

bool AsyncConnection::post_after(Duration delay, Task task) {
  const TimePoint now = status_.now();
  const TimePoint due = now + std::min(delay, TimePoint::max() - now);
  return post([this, due, task = std::move(task)]() mutable {
    strand_.run_at(due, [this, task = std::move(task)] {
      if (task && !status_.marked_down) {
        task();
      }
    });
  });
}

void AsyncConnection::offer(const IncomingDial& incoming) {
  if (!submit([this, incoming] { acceptor_.judge(incoming, phase_ == Phase::loopback); })) {
    incoming.reply(std::mem_fn(&Greeter::route));
  }
}

void AsyncConnection::set_dial_deadline(Duration deadline) {
  submit([this, deadline] {
    redial_.set_deadline(deadline, status_.now());
    set_redial_timer();
  });
}

void AsyncConnection::start_transfer(RemoteAccess::Transfer transfer) {
  if (!transfer.done) {
    transfer.done = [](const Error&) {};
  }
  submit_or_refuse([this, transfer = std::move(transfer)](const Error& refusal) mutable {
    refusal ? transfer.done(refusal) : one_sided_.start(std::move(transfer));
  });
}

void AsyncConnection::expose(Buffer memory, Access access, Callback<void(Result<Exposure>)> done) {
  if (!done) {
    return;
  }
  OneSidedCalls::Expose call{std::move(memory), access, std::move(done)};
  submit_or_refuse([this, call = std::move(call)](const Error& refusal) mutable {
    if (refusal) {
      call.done(refusal);
      return;
    }
    one_sided_.start(std::move(call));
    if (one_sided_.awaits_socket()) {
      wake();
    }
  });
}

void AsyncConnection::mark_down(Task done) {
  if (!core_->fork_guard->in_child()) {
    status_.marked_down = true;
    hide();
    status_.set_closed(closed_here());
    core_->dispatch_queue->discard(notifier_.inbox());
  }
  if (!done) {
    submit([this] { close(closed_here()); });
    return;
  }
  submit_or_refuse([this, done = std::move(done)](const Error& refusal) mutable {
    if (refusal) {
      done();
      return;
    }
    closer_.tell_at_end([done = std::move(done)](const Error&) { done(); });
    close(closed_here());
  });
}

void AsyncConnection::force_reset(Error reason) {
  submit([this, reason = reason ? std::move(reason) : closed_here()] {
    if (phase_ != Phase::closed) {
      log(LogLevel::warning, reason.message());
      reset(reason);
    }
  });
}

void AsyncConnection::close_after_flush(Completion done) {
  status_.refusing_sends = true;
  if (!done) {
    done = [](const Error&) {};
  }
  submit_or_refuse([this, done = std::move(done)](const Error& refusal) mutable {
    if (refusal) {
      done(refusal);
      return;
    }
    closer_.tell_at_end(std::move(done));
    closer_.begin_flush();
    check_flushed();
  });
}

ConnectionStats AsyncConnection::stats() const {
  const Inbox& inbox = notifier_.inbox();
  ConnectionStats stats = status_.stats();
  stats.worker = core_->index_of(status_.slot());
  stats.send_queue_bytes = room_.account.bytes();
  stats.dispatch_queue_bytes = inbox.bytes();
  stats.waiting_for = Admission::name_of(inbox.paused() ? Obstacle::paused : receiver_.obstacle(),
                                         status_.policy());
  return stats;
}

void AsyncConnection::dispatch_queued(MessagePtr message) {
  // It outlives the message, since its last event comes later on this thread.
  auto& self = static_cast<AsyncConnection&>(*message->connection());
  try {
    if (Reserve::allows(Reserve::Use::queued_message)) {
      self.notifier_.dispatch(std::move(message));
      return;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is handled below.
  }
  // Handlers allocate too, so a long queue could spend the whole reserve. Rather than that, or lose
  // one message from the middle of a session, the session ends.
  self.core_->dispatch_queue->discard(self.notifier_.inbox());
  self.log(LogLevel::error, "dropped the messages that await dispatch: out of memory");
  self.submit([&self] {
    self.reset({Errc::no_resources, "messages that awaited dispatch were dropped: out of memory"});
  });
}

// The phase.

void AsyncConnection::set_phase(Phase phase) {
  MSGR_ASSERT(phase_ != Phase::closed && phase != Phase::fresh);
  // These two drop their socket next, so that the callbacks which that causes see the new phase.
  if (phase != Phase::adopting && phase != Phase::closed) {
    MSGR_ASSERT(!dialler_.is_dialling() && ready_link_.is_open() == (phase == Phase::ready));
  }
  if (std::exchange(phase_, phase) == Phase::standby) {
    core_->connections.leave_standby(status_.id());
  }
  if (phase != Phase::dialling && phase != Phase::standby) {
    redial_.stop();
  }
  set_redial_timer();
  const bool connected = phase == Phase::ready || phase == Phase::loopback;
  room_.account.set_connected(connected);
  if (phase == Phase::dialling) {
    // A dialler is never dropped to free room, so it must not keep the overdraft from others.
    room_.account.end_overdraft();
  }
  if (phase != Phase::closed) {
    status_.set_state(connected                 ? ConnectionState::ready
                      : phase == Phase::standby ? ConnectionState::standby
                                                : ConnectionState::connecting);
  }
}

void AsyncConnection::set_rules(const PeerRules& rules) {
  Policy policy = rules.policy;
  // The peer cannot dial such a session back when it has something to send.
  policy.standby = policy.standby && !dialler_.by_name();
  session_ = protocol::Session(policy);
  receiver_.set_rules(rules);
  status_.set_policy(rules.policy);
}

void AsyncConnection::on_wake() {
  if (phase_ == Phase::closed) {
    return;
  }
  if (phase_ == Phase::ready) {
    ready_link_.resume();
  } else {
    room_.look();
  }
  if (phase_ == Phase::loopback && room_.account.waits_for_others()) {
    room_.on_shortage(sender_.empty(), status_.now());
  }
  check_flushed();
  if (phase_ == Phase::loopback) {
    pump_loopback();
  } else if (phase_ == Phase::standby && status_.disposable) {
    reset({Errc::connection_lost, "the session is disposable and has no socket"});
  } else if (phase_ == Phase::standby && has_work() && can_dial()) {
    follow(redial_.begin(status_.now()));
  } else if (phase_ == Phase::standby) {
    set_redial_timer();
  }
}

bool AsyncConnection::can_dial() const {
  return !session_.policy().server && (dialler_.by_name() || has_diallable(info().peer_addresses));
}

bool AsyncConnection::has_work() const {
  // A refused message is work too, since only a socket opens the overdraft to it.
  return !sender_.empty() || room_.account.awaits_room() || status_.keepalive_wanted ||
         redial_.dial_owed() || one_sided_.awaits_socket();
}

void AsyncConnection::follow(Redial::Action action) {
  MSGR_ASSERT(strand_.worker().is_current());
  switch (action) {
    case Redial::Action::dial:
      set_phase(Phase::dialling);
      return dialler_.dial(activity_, strand_.slot(), redial_.has_failed());
    case Redial::Action::back_off:
      status_.debug("the next dial is in {} ms",
                    (redial_.timer() - status_.now()) / std::chrono::milliseconds(1));
      return set_phase(Phase::dialling);
    case Redial::Action::stand_by:
      status_.debug("in standby, until either end has something to send");
      // First, so that a session that is seen in standby has its place in the order of eviction.
      core_->connections.enter_standby(status_.id());
      evict_from_standby();
      return set_phase(Phase::standby);
    case Redial::Action::abandon_dial:
      if (const Error lookup = dialler_.pending_lookup()) {
        return fault(lookup);
      }
      return fault({Errc::timed_out,
                    "the peer did not finish the handshake in time (ms_connection_ready_timeout)"});
    case Redial::Action::give_up: {
      const Error cause = last_error() ? last_error() : dialler_.pending_lookup();
      return on_link_lost(
          {Errc::timed_out, "no connection within the deadline: " +
                                (cause ? cause.message() : "the peer has not answered")},
          true);
    }
    case Redial::Action::end_standby:
      return reset(
          {Errc::timed_out, "the session has been in standby for too long (ms_standby_timeout)"});
    case Redial::Action::review_queue:
      // Otherwise a few peers that never return would keep the others from being answered.
      return room_.is_wanted_by_others(false, status_.now())
                 ? reset({Errc::over_limit,
                          "the peer is away, and its queued messages take room that is needed "
                          "(ms_total_send_queue_bytes)"})
                 : set_redial_timer();
  }
}

void AsyncConnection::evict_from_standby() {
  if (const Ref oldest =
          core_->connections.take_from_standby(core_->settings.max_standby_sessions)) {
    oldest->submit([evicted = oldest.get()] {
      if (evicted->phase_ == Phase::standby) {
        evicted->reset(
            {Errc::over_limit, "too many sessions are in standby (ms_max_standby_sessions)"});
      }
    });
  }
}

void AsyncConnection::set_redial_timer() {
  if (phase_ == Phase::standby && !sender_.empty()) {
    redial_.watch_queue(status_.now());
  }
  if (redial_.timer() == TimePoint::max()) {
    redial_timer_.reset();
    return;
  }
  if (!redial_timer_) {
    redial_timer_ =
        strand_.worker().make_timer([this] { follow(redial_.on_timer(status_.now())); });
  }
  redial_timer_->set(redial_.timer());
}

// Messages.

inline bool AsyncConnection::may_enqueue(const Message& message) const {
  return phase_ != Phase::closed && (message.session() == 0 || message.session() == session());
}

void AsyncConnection::on_submitted(MessagePtr message) {
  may_enqueue(*message) ? enqueue(std::move(message)) : sender_.discard(std::move(message));
}

[[gnu::always_inline]] inline void AsyncConnection::enqueue(MessagePtr&& message) {
  if (sender_.push(std::move(message))) {
    strand_.set_alarm(sender_.next_expiry());
  }
  if (ready_link_.is_open()) {
    ready_link_.flush_soon();
  } else if (phase_ == Phase::standby || phase_ == Phase::loopback) {
    wake();
  }
}

void AsyncConnection::on_alarm() {
  sender_.drop_expired(status_.now());
  strand_.set_alarm(sender_.next_expiry());
  sender_.report_dropped();
}

void AsyncConnection::on_messages_settled(bool by_peer) {
  if (by_peer) {
    room_.watch.on_progress();
  }
  if (room_.account.awaits_room()) {
    wake();
  }
  check_flushed();
}

void AsyncConnection::pump_loopback() {
  const LoopbackTurn turn = run_loopback(status_, sender_, receiver_);
  if (turn.delivered) {
    on_messages_settled(true);
  }
  if (turn.cut_short) {
    wake();
  }
}

// Gaining a socket.

void AsyncConnection::on_peer_type(EntityType type) {
  if (const PeerRules rules = core_->policies.get(type);
      !rules.policy.server && !dialler_.anonymous()) {
    set_rules(rules);
  }
  ConnectionInfo known = info();
  known.peer_name.type = type;
  status_.set_info(std::move(known));
}

void AsyncConnection::on_peer_restarted(bool discard_queue) {
  status_.count(&Counters::peer_restarts, 1);
  log(LogLevel::info, "the peer has restarted, or dropped its end of the session");
  status_.set_session(core_->tick());
  notifier_.report_peer_restart();
  if (discard_queue ? sender_.discard_all() : sender_.discard_tied()) {
    closer_.on_messages_lost(
        {Errc::peer_restarted, "the peer restarted before it had acknowledged everything"});
  }
  notifier_.tell_peer_restarted();
}

void AsyncConnection::on_link_ready(LinkPtr&& link, const ConnectionInfo& peer,
                                    uint64_t socket_id) {
  const bool dialled = link->dialled();
  ConnectionInfo info = link->info();
  info.peer_name.number = peer.peer_name.number;
  info.peer_addresses = peer.peer_addresses;
  info.features = peer.features;
  info.lossy = session_.lossy();
  info.peer_host = status_.info().peer_host;
  parties_.set_peer(info);
  parties_.shares_rotating_keys =
      info.peer_name.type == core_->name.type && core_->auth->accepts_tickets();
  parties_.peer_had_key = !dialled || !core_->auth->has_lost_key(info.authenticated_name);
  link->socket().on_session_ready({info.peer_name.type, receiver_.limit_bytes()});
  status_.set_info(std::move(info));

  ready_link_.open(std::move(link), socket_id);
  redial_.on_ready();
  set_phase(Phase::ready);
  status_.debug("ready, on a socket that {} dialled; the session is {}",
                dialled ? "we" : "the peer", session_.lossy() ? "lossy" : "lossless");
  if (room_.account.awaits_room()) {
    wake();  // The overdraft is open to it now.
  }
  notifier_.report_ready(dialled);
  one_sided_.end_wait({});
  check_flushed();
}

/// No mail is read during the move, so no other dial ever meets a half-adopted socket.
void AsyncConnection::adopt(const IncomingDial& incoming, bool peer_restarted) {
  set_phase(Phase::adopting);
  drop_link({Errc::connection_lost, "the peer has moved to a new socket"});
  if (peer_restarted) {
    on_peer_restarted(session_.policy().resetcheck);
  }
  Acceptor::Answer answer = acceptor_.accept(incoming, strand_.worker().random());
  if (const auto* reconnect = std::get_if<protocol::Reconnect>(&incoming.request)) {
    on_resumed(reconnect->last_received);
  }
  strand_.move_to(*incoming.slot, [this, incoming, answer = std::move(answer)] {
    status_.set_slot(strand_.slot());
    const std::shared_ptr<Greeter> greeter = incoming.greeter.lock();
    LinkPtr link = greeter ? greeter->hand_over() : nullptr;
    if (!link) {
      fault({Errc::connection_lost, "the peer's new socket closed during the handshake"});
      return;
    }
    std::visit([&link](const auto& frame) { write(link->writer(), frame); }, answer);
    link->resume();
    status_.count(&Counters::reconnects,
                  std::holds_alternative<protocol::ReconnectOk>(answer) ? 1 : 0);
    on_link_ready(std::move(link), incoming.info, socket_id_of(incoming.request));
  });
}

/// A dial that has reached its own messenger has written nothing yet, and goes on as a loopback.
void AsyncConnection::on_own_request(const IncomingDial& incoming) {
  if (dialler_.has_reached(incoming)) {
    drop_link({Errc::connection_lost, "the address is this messenger's own"});
    set_rules({Policy::lossless_client(), nullptr});
    status_.set_info(as_loopback(info(), *core_));
    set_phase(Phase::loopback);
    one_sided_.end_wait({});
    wake();
  }
}

// Losing it.

void AsyncConnection::on_race_lost() {
  fault({Errc::connection_lost, "the peer is dialling too, and its dial wins"}, true);
}

void AsyncConnection::on_better_path() {
  if (!status_.disposable) {
    redial_.owe_dial();
    redial_.on_useful_socket();
    fault({Errc::connection_lost, "reconnecting, since a faster path is available"});
  }
}

void AsyncConnection::on_peer_leaving() {
  log(LogLevel::info, "the peer is leaving");
  notifier_.report_peer_leaving();
  // Behind the messages that other threads have sent by now.
  submit([this] {
    if (phase_ == Phase::ready) {
      ready_link_.confirm_leaving();
    }
  });
}

void AsyncConnection::on_link_lost(const Error& reason, bool hopeless) {
  if (phase_ == Phase::closed) {
    finish_closing(last_error());  // It ran out of memory before it had dropped the link.
  } else if (hopeless || (reason.code() == Errc::no_device && session_.lossy())) {
    status_.count(&Counters::faults, 1);
    log(LogLevel::warning, reason.message());
    reset(reason);
  } else {
    fault(reason);
  }
}

void AsyncConnection::fault(const Error& reason, bool told_to_wait) {
  const bool was_ready = phase_ == Phase::ready || phase_ == Phase::adopting;
  drop_link(reason);
  if (!was_ready && dialler_.has_untried_address() && !status_.marked_down) {
    status_.debug("{}; the name has another address", reason.message());
    return follow(redial_.try_next_address(status_.now()));
  }
  const bool left = reason.code() == Errc::peer_left;
  const bool routine = left || (is_plain_hang_up(reason) && (was_ready || told_to_wait));
  const Error last = last_error();
  const bool expected = redial_.has_failed() ? last.message() == reason.message()
                                             : !was_ready && last.code() == Errc::peer_left &&
                                                   reason.code() == Errc::refused;
  log(routine || expected ? LogLevel::info : LogLevel::warning, reason.message());
  status_.note_fault(reason);
  if (!was_ready && is_refusal(reason.code())) {
    notifier_.report_refusal(reason);
  }
  const protocol::Recovery recovery =
      session_.on_fault({was_ready, has_work(), told_to_wait, can_dial()});
  // Nobody will resume this session, and its successor would be given nothing from it.
  const bool pointless = left && !can_dial() && session_.policy().resetcheck;
  if (recovery == protocol::Recovery::close || status_.disposable || status_.marked_down ||
      pointless) {
    reset(reason);
  } else {
    follow(redial_.on_fault(recovery, told_to_wait, status_.now(), strand_.worker().random()));
  }
}

void AsyncConnection::drop_link(const Error& reason) {
  MSGR_ASSERT(strand_.worker().is_current());
  dialler_.close();
  if (ready_link_.was_useful()) {
    redial_.on_useful_socket();
  }
  ready_link_.close(reason);
  if (phase_ != Phase::closed) {
    // What the socket had taken can expire again, and its failure may have cut a report short.
    strand_.set_alarm(sender_.has_dropped() ? status_.now() : sender_.next_expiry());
  }
}

// Closing.

void AsyncConnection::drain(const std::shared_ptr<DrainRound>& round) {
  submit([this, round] {
    if (phase_ != Phase::closed && departure_.take_part_in(round, can_dial())) {
      close(closed_here());
    }
  });
}

void AsyncConnection::check_flushed() {
  if (!closer_.is_flushing() || phase_ == Phase::closed || room_.account.bytes() != 0) {
    return;
  }
  const bool needs_probe = session_.lossy() && ready_link_.is_open();
  closer_.on_queue_empty(needs_probe);
  if (needs_probe) {
    ready_link_.send_probe();
  } else {
    // In a later turn, so that our own last acknowledgement goes out.
    submit([this] { close(closed_here()); });
  }
}

void AsyncConnection::on_probe_answered() {
  closer_.on_probe_answered();
  close(closed_here());
}

void AsyncConnection::reset(const Error& reason) {
  closer_.mark_as_reset();
  close(reason);
}

void AsyncConnection::close(const Error& reason) {
  if (phase_ == Phase::closed) {
    return;
  }
  status_.debug("closed: {}", reason.message());
  hide();
  status_.set_closed(reason);
  set_phase(Phase::closed);
  if (core_->draining && ready_link_.is_open() && !status_.marked_down &&
      reason.code() == Errc::closed) {
    ready_link_.say_goodbye({Errc::peer_left, "it has shut down in good order"});
  }
  finish_closing(reason);
}

void AsyncConnection::finish_closing(const Error& reason) {
  drop_link(reason);
  sender_.discard_all();
  one_sided_.end_wait(reason);
  strand_.close();
  room_.close();
  notifier_.tell_closed(last_error());

  // Our callers are still using the connection, and the last event drops the table's reference.
  strand_.worker().post([self = shared_from_this(), activity = std::move(activity_)] {});
  Task event = [this, alive = shared_from_this(), last = closer_.finish(last_error())] {
    if (last.reports_reset) {
      notifier_.dispatch_reset(last_error());
    }
    core_->connections.remove(status_.id());
    for (const Completion& done : last.completions) {
      done(last.result);
    }
    status_.end_last_event();
  };
  core_->dispatch_queue->push_event(notifier_.inbox(), event);
}

}  // namespace msgr
