// A ready connection: its frames in both directions, and the timers that watch them.

#include <fmt/core.h>

#include <algorithm>
#include <new>

#include "msg/async/connection/AsyncConnection.h"
#include "msg/async/memory/Reserve.h"

namespace msgr {
namespace {

using protocol::Liveness;
using protocol::Stamp;

/// For a peer that floods keepalives and does not read. It is answered for the latest.
constexpr size_t kMaxEchoes = 64;
constexpr int kLoopbackMessagesPerTurn = 256;

/// Heartbeats are all that idle connections cost, and need only leave room for being late.
Duration wanted_heartbeat_interval(const MessengerSettings& settings) {
  constexpr std::chrono::seconds kAmpleMargin{30};
  const Duration timeout = settings.heartbeat_timeout;
  return std::clamp(timeout - kAmpleMargin, timeout / Liveness::kHeartbeatsPerTimeout, timeout / 2);
}

Stamp stamp_of(std::chrono::system_clock::time_point time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {std::max(static_cast<uint32_t>(seconds.time_since_epoch().count()), Stamp::kFlush + 1),
          static_cast<uint32_t>(Duration(time - seconds).count())};
}

}  // namespace

void AsyncConnection::become_ready(const ConnectionInfo& peer, bool resumed) {
  const MessengerSettings& settings = core_->settings;
  ConnectionInfo info = link_->info();
  info.peer_name.number = peer.peer_name.number;
  info.peer_addresses = peer.peer_addresses;
  info.features = peer.features;
  info.lossy = session_.lossy();
  owner_name_ = info.authenticated_name;
  owner_had_key_ = !link_->dialled() || !core_->auth->has_lost_key(*owner_name_);
  link_->socket().on_session_ready({info.peer_name.type});
  if (const std::lock_guard lock(published_mutex_); true) {
    info_ = std::move(info);
  }
  count(&Counters::reconnects, resumed ? 1 : 0);
  set_phase(Phase::ready);
  dialling_.failures = 0;
  dialling_.backoff = {};
  dialling_.owed = false;
  if (link_->dialled() && !session_.lossy()) {
    link_->socket().watch_for_better_path();
  }

  // The first heartbeat tells one of our peers the pace that we want. It also draws from Ceph the
  // answer that confirms a session.
  const bool ours = link_->agreed(protocol::kHeartbeats);
  const bool watched = ours || settings.heartbeat_with_ceph;
  signals_.heartbeat = ours || !session_.may_write();
  signals_.acked_seq = session_.last_received();
  liveness_ = Liveness({watched ? settings.heartbeat_timeout : Duration(), settings.idle_timeout,
                        settings.receive_stall_timeout},
                       worker().now());
  liveness_.send_heartbeats_every(watched && !ours ? wanted_heartbeat_interval(settings)
                                                   : Duration());
  send_watch_.stop();
  set_timer(liveness_.next_check());
  link_->flush_soon();
  if (send_account_.awaits_room()) {
    wake();  // The overdraft is open to it now.
  }

  const bool dialled = link_->dialled();
  const ConnectionRef self = shared_from_this();
  for (Dispatcher* dispatcher : core_->dispatchers) {
    if (!marked_down()) {
      dialled ? dispatcher->ms_handle_fast_connect(self) : dispatcher->ms_handle_fast_accept(self);
    }
  }
  notify([dialled](Dispatcher& to, const ConnectionRef& connection) {
    dialled ? to.ms_handle_connect(connection) : to.ms_handle_accept(connection);
  });
  for (const Completion& attempt : std::exchange(awaiting_socket_, {})) {
    attempt({});
  }
  check_flushed();
}

// Receiving.

void AsyncConnection::on_peer_frame() {
  if (!session_.may_write()) {
    link_->flush_soon();
  }
  session_.confirm();
}

Error AsyncConnection::on_control(protocol::Tag tag, Bytes payload) {
  using namespace protocol;
  if (tag == Tag::goodbye && link_->agreed(kGoodbye)) {
    return with_frame<Goodbye>(payload,
                               [this](const Goodbye& goodbye) { return on_goodbye(goodbye); });
  }
  if (phase_ != Phase::ready) {
    return on_answer(tag, payload);
  }
  on_peer_frame();
  switch (tag) {
    case Tag::ack:
      dialling_.fruitless_links = 0;
      return with_frame<Ack>(payload, [this](const Ack& ack) { sender_.on_ack(ack.value); });
    case Tag::keepalive:
      return with_frame<Keepalive>(payload,
                                   [this](const Keepalive& frame) { on_keepalive(frame.value); });
    case Tag::keepalive_ack:
      return with_frame<KeepaliveAck>(
          payload, [this](const KeepaliveAck& frame) { on_keepalive_ack(frame.value); });
    default:
      return unexpected_frame(tag);
  }
}

void AsyncConnection::on_keepalive(const Stamp& stamp) {
  if (stamp.seconds == Stamp::kHeartbeat && link_->agreed(protocol::kHeartbeats)) {
    liveness_.send_heartbeats_every(std::chrono::milliseconds(stamp.nanoseconds));
    return;
  }
  liveness_.on_activity(link_->input_time());
  if (signals_.echoes.size() == kMaxEchoes) {
    signals_.echoes.pop_back();
  }
  signals_.echoes.push_back(stamp);
  link_->flush_soon();
}

void AsyncConnection::on_keepalive_ack(const Stamp& stamp) {
  if (stamp.seconds == Stamp::kFlush && closing_.probed) {
    closing_.flushed = true;
    close({Errc::closed, "the connection was closed by this end"});
  } else if (stamp.seconds > Stamp::kFlush) {
    liveness_.on_activity(link_->input_time());
    last_keepalive_ack_ = link_->input_time();
  }
}

Error AsyncConnection::on_head(protocol::Tag tag, Bytes head_bytes,
                               const protocol::SectionSizes& sizes) {
  using namespace protocol;
  if (phase_ != Phase::ready) {
    return unexpected_frame(tag);
  }
  on_peer_frame();
  if (tag == Tag::remote_access) {
    const Result<RemoteAccess*> remote = remote_access();
    if (remote) {
      after_remote_step((*remote)->on_head(head_bytes, sizes));
    }
    return remote.error();
  }
  if (head_bytes.size() < sizeof(MessageHead)) {
    return {Errc::protocol_error, "a message's header is cut short"};
  }
  const auto head = load<MessageHead>(head_bytes.data());
  if (!session_.lossy()) {
    sender_.on_ack(head.ack_seq);
  }
  if (const uint64_t size = uint64_t{sizes[0]} + sizes[1] + sizes[2];
      size > core_->settings.max_message_bytes) {
    const Error reason(
        Errc::too_large,
        fmt::format("a message of {} bytes is over the receiver's ms_max_message_bytes ({})", size,
                    core_->settings.max_message_bytes));
    send_link_away(reason);
    reset(reason);
  } else if (const Message* message = receiver_.begin(head, sizes, link_->input_time())) {
    incoming_seq_ = head.seq;
    link_->receive_sections({&message->front, &message->middle, &message->data});
  } else {
    link_->hold();
  }
  return {};
}

Error AsyncConnection::on_sections(protocol::Tag tag, bool complete) {
  liveness_.on_message_end();
  liveness_.on_activity(link_->input_time());
  if (tag == protocol::Tag::remote_access) {
    after_remote_step(remote_->on_sections(complete));
  } else if (complete && session_.receive(incoming_seq_)) {
    dialling_.fruitless_links = 0;
    restart_is_latest_news_ = false;
    receiver_.deliver(link_->input_time());
  } else {
    count(&Counters::duplicates_dropped, complete ? 1 : 0);
    receiver_.abandon();
  }
  return {};
}

void AsyncConnection::on_input_done() {
  if (phase_ != Phase::ready) {
    return;
  }
  receiver_.flush();
  count(&Counters::copied_bytes, link_->take_copied_bytes());
  liveness_.on_bytes(link_->input_time());
  if (receiver_.in_message() || (remote_ && remote_->in_frame())) {
    liveness_.on_partial_message(link_->input_time(), link_->bytes_received());
  }
  if (const TimePoint due = liveness_.next_check(); due < timer_due_) {
    set_timer(due);
  }
  if (!session_.lossy() && session_.last_received() != signals_.acked_seq) {
    link_->flush_soon();
  }
}

void AsyncConnection::dispatch_queued(MessagePtr message) {
  // It outlives the message, since its last event comes later on this thread.
  auto& self = static_cast<AsyncConnection&>(*message->connection());
  try {
    if (Reserve::allows(Reserve::Use::queued_message)) {
      self.offer_to_dispatchers(std::move(message));
      return;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is handled below.
  }
  // Handlers allocate too, so a long queue could spend the whole reserve. Rather than that, or lose
  // one message from the middle of a session, the session ends.
  self.core_->dispatch_queue->discard(self.inbox_);
  self.log(LogLevel::error, "dropped the messages that await dispatch: out of memory");
  self.submit([&self] {
    self.reset({Errc::no_resources, "messages that awaited dispatch were dropped: out of memory"});
  });
}

void AsyncConnection::offer_to_dispatchers(MessagePtr message) {
  const Worker& clock = *core_->slots.front().worker;
  const TimePoint now = clock.now();
  MessageAccess::set_dispatched_at(*message, now);
  const bool timed = queued_sampler_.due(now);
  if (timed) {
    record(&Latencies::receive, now - message->received_at());
  }
  const bool claimed = std::ranges::any_of(core_->dispatchers, [&](Dispatcher* dispatcher) {
    return dispatcher->ms_dispatch(message) || !message;
  });
  if (timed) {
    const TimePoint ended = clock.now();
    record(&Latencies::handler, ended - now);
    queued_sampler_.timed(now, ended);
  }
  if (!claimed) {
    log(LogLevel::warning,
        fmt::format("dropped a message of type {:#x} that no dispatcher claimed", message->type));
  }
}

// Sending.

void AsyncConnection::fill() {
  if (phase_ != Phase::ready || !link_->has_room() || marked_down()) {
    return;
  }
  write_signals();
  signals_.remote_first = remote_ && !signals_.remote_first;
  if (!signals_.remote_first) {
    write_messages();
  }
  if (remote_) {
    after_remote_step(remote_->fill());
  }
  if (signals_.remote_first) {
    write_messages();
  }
}

void AsyncConnection::write_messages() {
  if (!link_->has_room()) {
    return;
  }
  if (session_.may_write() && sender_.has_unsent()) {
    signals_.acked_seq = session_.last_received();
    sender_.fill(*link_, signals_.acked_seq);
  } else if (!session_.lossy() && session_.last_received() != signals_.acked_seq) {
    signals_.acked_seq = session_.last_received();
    write(link_->writer(), protocol::Ack{signals_.acked_seq});
  }
}

void AsyncConnection::write_signals() {
  using namespace protocol;
  FrameWriter& writer = link_->writer();
  for (const Stamp& stamp : signals_.echoes) {
    write(writer, KeepaliveAck{stamp});
  }
  signals_.echoes.clear();
  if (std::exchange(signals_.heartbeat, false)) {
    const auto pace =
        std::chrono::ceil<std::chrono::milliseconds>(wanted_heartbeat_interval(core_->settings));
    write(writer, Keepalive{{Stamp::kHeartbeat, static_cast<uint32_t>(pace.count())}});
  }
  if (keepalive_wanted_.load(std::memory_order_relaxed) && keepalive_wanted_.exchange(false)) {
    liveness_.on_activity(worker().now());
    write(writer, Keepalive{stamp_of(worker().wall_clock())});
  }
  if (std::exchange(signals_.flush_probe, false)) {
    write(writer, Keepalive{{Stamp::kFlush, 0}});
  }
}

void AsyncConnection::on_written(uint64_t offset, bool stalled) {
  send_stalled_.store(stalled, std::memory_order_relaxed);
  if (stalled) {
    count(&Counters::send_stalls, 1);
  }
  if (sender_.is_writing()) {
    count(&Counters::copied_bytes, link_->take_copied_bytes());
    liveness_.on_activity(worker().now());
    send_watch_.on_progress();
    sender_.on_written(offset, session_.lossy());
  }
  if (stalled || send_account_.bytes() > core_->send_budget.floor_bytes()) {
    watch_sending();
  }
}

void AsyncConnection::watch_sending() {
  if (!send_watch_.watching() && phase_ == Phase::ready && !loopback_) {
    send_watch_.start(worker().now());
    if (send_watch_.next_look() < timer_due_) {
      set_timer(send_watch_.next_look());
    }
  }
}

/// Returns false if it has ended the connection.
bool AsyncConnection::check_sending() {
  const bool deaf = link_->held() && !send_stalled_;
  const protocol::SendWatch::Finding finding =
      send_watch_.look(worker().now(), sender_.empty(), deaf);
  if (finding.reader_short_of_room) {
    note_shortage();
  }
  if (deaf) {
    send_account_.end_overdraft();  // The peer has taken it, so others need not wait for our pause.
  }
  if (finding.stalled && holds_wanted_room(!link_->held())) {
    give_up({Errc::over_limit,
             "the peer has taken nothing for too long (ms_send_stall_timeout), and its queued "
             "messages take room that is needed (ms_total_send_queue_bytes)"});
    return false;
  }
  if (sender_.empty() && !send_stalled_) {
    send_watch_.stop();
  }
  look_for_room();
  return true;
}

void AsyncConnection::check_liveness() {
  if (worker().now() >= send_watch_.next_look() && !check_sending()) {
    return;
  }
  // The device serves the peer's transfers unseen.
  const bool exposed = remote_ && remote_->has_exposures();
  // What we wrote may still be crossing a slow link, and heartbeats will find a peer that is dead.
  const bool in_transit = !sender_.empty() && link_->agreed(protocol::kHeartbeats) &&
                          core_->settings.heartbeat_timeout != Duration::zero();
  if (exposed || in_transit) {
    liveness_.on_activity(worker().now());
  }
  const Liveness::Verdict verdict =
      liveness_.check(worker().now(), link_->held(), receiver_.demand());
  if (verdict.timeout) {
    dialling_.fruitless_links = 0;
    fault(verdict.timeout);
    return;
  }
  // Ceph echoes only the latest stamp, which must stay that of the flush.
  if (verdict.send_heartbeat && (!closing_.probed || link_->agreed(protocol::kHeartbeats))) {
    signals_.heartbeat = true;
    link_->flush_soon();
  }
  set_timer(std::min(liveness_.next_check(), send_watch_.next_look()));
}

// The loopback connection has no socket: what is sent goes straight to the receiver.

AsyncConnection::Ref AsyncConnection::make_loopback(const std::shared_ptr<MessengerCore>& core) {
  ConnectionInfo info;
  info.peer_name = core->name;
  info.peer_addresses = core->addresses.get();
  info.features = core->policies.get(core->name.type).policy.features_supported;
  info.stack = "loopback";
  const auto made = std::make_shared<AsyncConnection>(core, core->next_slot(), info);
  made->loopback_ = true;
  made->set_phase(Phase::ready);
  const Result<Ref> listed = made->enlist({Policy::lossless_client(), nullptr}, {}, SIZE_MAX);
  return listed ? made : make_closed(core, core->name.type, info.peer_addresses, listed.error());
}

/// For a dial that has reached its own messenger. Nothing has been written yet.
void AsyncConnection::become_loopback() {
  drop_link({Errc::connection_lost, "the address is this messenger's own"});
  set_timer(TimePoint::max());
  set_rules({Policy::lossless_client(), nullptr});
  if (const std::lock_guard lock(published_mutex_); true) {
    info_.peer_name = core_->name;
    info_.features = core_->policies.get(core_->name.type).policy.features_supported;
    info_.stack = "loopback";
  }
  loopback_ = true;
  set_phase(Phase::ready);
  for (const Completion& attempt : std::exchange(awaiting_socket_, {})) {
    attempt({});
  }
  wake();
}

void AsyncConnection::pump_loopback() {
  const TimePoint now = worker().now();
  if (keepalive_wanted_.exchange(false)) {
    last_keepalive_ack_ = now;
  }
  int left = kLoopbackMessagesPerTurn;
  for (; left > 0 && sender_.has_unsent() && !marked_down() && receiver_.ready_for_local();
       --left) {
    receiver_.deliver_local(sender_.take_local(), now);
  }
  receiver_.flush();
  if (left < kLoopbackMessagesPerTurn) {
    on_messages_settled();
  }
  if (left == 0) {
    wake();
  }
}

}  // namespace msgr
