#include "msg/async/connection/ReadyLink.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "msg/async/link/Greeter.h"
#include "msg/os/Assert.h"

namespace msgr {
namespace {

using protocol::Liveness;
using protocol::Stamp;

/// For a peer that floods keepalives and does not read. It is answered for the latest.
constexpr size_t kMaxEchoes = 64;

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

/// Delays a distant time by under 1%, onto a grid, so that idle connections wake their worker
/// together and not one by one.
TimePoint with_slack(TimePoint due, TimePoint now) {
  if (due - now < std::chrono::seconds(1)) {
    return due;
  }
  const Duration grid(std::bit_floor(static_cast<uint64_t>((due - now).count()) / 128));
  return due + (grid - due.time_since_epoch() % grid);
}

}  // namespace

void ReadyLink::open(LinkPtr link, uint64_t socket_id) {
  MSGR_ASSERT(!link_ && !remote_ && link->authenticated() && link->worker().is_current());
  link_ = std::move(link);
  link_->set_owner(*this);
  socket_id_ = socket_id;
  peer_has_left_ = false;
  if (link_->dialled() && !session_.lossy()) {
    link_->socket().watch_for_better_path();
  }

  // The first heartbeat tells a msgr peer the pace that we want. It also draws from Ceph the answer
  // that confirms a session.
  traffic_.heartbeat_due = link_->agreed(protocol::kHeartbeats) || !session_.may_write();
  traffic_.acked_seq = session_.last_received();
  liveness_ = Liveness(liveness_limits(), status_.now());
  pace_heartbeats_to_ceph();
  room_.watch.stop();
  timer_ = link_->worker().make_timer([this] { on_timer(); });
  set_timer(liveness_.next_check());
  link_->flush_soon();
}

Liveness::Limits ReadyLink::liveness_limits() const {
  const MessengerSettings& settings = core_.settings;
  const bool watched = link_->agreed(protocol::kHeartbeats) || settings.heartbeat_with_ceph;
  return {watched ? settings.heartbeat_timeout.get() : Duration(), settings.idle_timeout,
          settings.receive_stall_timeout};
}

void ReadyLink::pace_heartbeats_to_ceph() {
  if (!link_->agreed(protocol::kHeartbeats)) {
    liveness_.send_heartbeats_every(core_.settings.heartbeat_with_ceph
                                        ? wanted_heartbeat_interval(core_.settings)
                                        : Duration());
  }
}

void ReadyLink::take_settings() {
  Liveness::Limits limits = liveness_limits();
  const Duration old_silence = liveness_.limits().silence;
  if ((limits.silence != old_silence || traffic_.pace_changes != 0) &&
      link_->agreed(protocol::kHeartbeats)) {
    traffic_.heartbeat_due = true;
    link_->flush_soon();
    // A peer that is not reading keeps its old pace, so a shorter timeout waits for its echo.
    if (limits.silence != Duration::zero() && limits.silence < old_silence) {
      limits.silence = old_silence;
      traffic_.pace_check_due = true;
    }
    ++traffic_.pace_changes;
  }
  pace_heartbeats_to_ceph();
  if (!sender_.empty()) {
    watch_sending();
  }
  set_liveness_limits(limits);
}

void ReadyLink::set_liveness_limits(const Liveness::Limits& limits) {
  liveness_.set_limits(limits, status_.now());
  set_timer(std::min(liveness_.next_check(), room_.watch.next_look()));
}

void ReadyLink::close(const Error& reason) {
  if (const std::shared_ptr<RemoteAccess> remote = std::move(remote_)) {
    remote->end(reason);
  }
  link_.reset();
  timer_.reset();
  receiver_.abandon();
  receiver_.flush();
  sender_.requeue();
  status_.send_stalled = false;
  if (traffic_.their_leaving != Notice::none) {
    status_.set_peer_leaving(false);
    peer_has_left_ = true;
  }
  traffic_ = {};
}

void ReadyLink::send_away(const Error& reason) {
  status_.log(LogLevel::warning, reason.message());
  say_goodbye(reason);
}

/// What has been encoded still goes out, so it counts as written.
void ReadyLink::say_goodbye(const Error& reason) {
  sender_.on_written(UINT64_MAX, false);
  Greeter::dismiss(std::move(link_), reason);
}

void ReadyLink::on_link_failed(const Error& reason, bool hopeless) {
  // A socket that runs out of memory in send() does not say how much it has taken by then.
  if (reason.code() == Errc::no_resources) {
    sender_.on_written(UINT64_MAX, false);
  }
  owner_.on_link_lost(reason, hopeless);
}

void ReadyLink::resume() {
  look_for_room();
  link_->resume();
  link_->flush_soon();
}

void ReadyLink::send_probe() {
  traffic_.probe_due = traffic_.probed = true;
  link_->flush_soon();
}

// A drain, at either end.

void ReadyLink::announce_leaving() {
  if (traffic_.our_leaving == Notice::none && link_->agreed(protocol::kLeaving)) {
    traffic_.our_leaving = Notice::due;
    traffic_.announced_at = status_.now();
    link_->flush_soon();
  }
}

bool ReadyLink::awaits_earlier_messages() const {
  return link_->agreed(protocol::kLeaving)
             ? traffic_.our_leaving != Notice::answered && !peer_seems_frozen()
             : link_->held() || receiver_.in_message();
}

bool ReadyLink::peer_seems_frozen() const {
  constexpr std::chrono::seconds kLongSilence{2};
  return traffic_.our_leaving == Notice::sent && !link_->held() &&
         status_.now() - std::max(traffic_.announced_at, liveness_.last_heard()) > kLongSilence;
}

bool ReadyLink::has_nothing_to_confirm() const {
  if (traffic_.their_leaving != Notice::none) {
    return !sender_.has_unsent() && !sender_.is_writing();  // It may be dropping our messages.
  }
  return peer_seems_frozen() && sender_.empty() && !(session_.lossy() && traffic_.wrote_message);
}

void ReadyLink::confirm_leaving() {
  if (traffic_.their_leaving == Notice::received) {
    traffic_.their_leaving = Notice::due;
    // A message counts for more in its queue than on the wire.
    traffic_.confirm_after_bytes = link_->writer().total_bytes() + room_.account.bytes();
    link_->flush_soon();
  }
}

Error ReadyLink::on_leaving_frame(protocol::Tag tag) {
  const bool announces = tag == protocol::Tag::leaving;
  Notice& notice = announces ? traffic_.their_leaving : traffic_.our_leaving;
  if (!link_->agreed(protocol::kLeaving) || notice != (announces ? Notice::none : Notice::sent)) {
    return protocol::unexpected_frame(tag);
  }
  notice = announces ? Notice::received : Notice::answered;
  if (announces) {
    status_.set_peer_leaving(true);
    owner_.on_peer_leaving();
  }
  return {};
}

// One-sided access.

Result<RemoteAccess*> ReadyLink::remote_access() {
  if (status_.state() == ConnectionState::closed) {
    return status_.refusal();  // After mark_down(), the peer may reach no more memory.
  }
  if (!link_->agreed(protocol::kRemoteAccess)) {
    return RemoteAccess::not_supported();
  }
  if (!remote_) {
    remote_ = std::make_shared<RemoteAccess>(*link_, socket_id_);
  }
  return remote_.get();
}

void ReadyLink::start_transfer(RemoteAccess::Transfer transfer) {
  liveness_.on_activity(status_.now());
  remote_->start(std::move(transfer));
}

void ReadyLink::after_remote_step(const Error& error) {
  status_.count(&Counters::copied_bytes, remote_->take_copied_bytes() + link_->take_copied_bytes());
  if (error) {
    send_away(error);
    owner_.on_link_lost(error, false);
  }
}

// Receiving.

inline void ReadyLink::on_peer_frame() {
  if (!session_.may_write()) {
    link_->flush_soon();
  }
  session_.confirm();
}

Error ReadyLink::on_control(protocol::Tag tag, Bytes payload) {
  using namespace protocol;
  on_peer_frame();
  switch (tag) {
    case Tag::ack:
      traffic_.useful = true;
      return with_frame<Ack>(payload, [this](const Ack& ack) { sender_.on_ack(ack.value); });
    case Tag::keepalive:
      return with_frame<Keepalive>(payload,
                                   [this](const Keepalive& frame) { on_keepalive(frame.value); });
    case Tag::keepalive_ack:
      return with_frame<KeepaliveAck>(
          payload, [this](const KeepaliveAck& frame) { on_keepalive_ack(frame.value); });
    case Tag::leaving:
    case Tag::leaving_seen:
      return on_leaving_frame(tag);
    default:
      return unexpected_frame(tag);
  }
}

void ReadyLink::on_keepalive(const Stamp& stamp) {
  if (stamp.seconds == Stamp::kHeartbeat && link_->agreed(protocol::kHeartbeats)) {
    liveness_.send_heartbeats_every(std::chrono::milliseconds(stamp.nanoseconds));
    return;
  }
  if (stamp.seconds == Stamp::kFlush && traffic_.dropped_message) {
    return;  // The echo would say that we have taken it.
  }
  liveness_.on_activity(link_->input_time());
  if (traffic_.echoes_due.size() == kMaxEchoes) {
    traffic_.echoes_due.pop_back();
  }
  traffic_.echoes_due.push_back(stamp);
  link_->flush_soon();
}

void ReadyLink::on_keepalive_ack(const Stamp& stamp) {
  if (stamp.seconds == Stamp::kFlush && stamp.nanoseconds != 0) {
    if (stamp.nanoseconds == traffic_.pace_changes) {
      set_liveness_limits(liveness_limits());
    }
  } else if (stamp.seconds == Stamp::kFlush && traffic_.probed) {
    owner_.on_probe_answered();
  } else if (stamp.seconds > Stamp::kFlush) {
    liveness_.on_activity(link_->input_time());
    status_.last_keepalive_ack = link_->input_time();
  }
}

Error ReadyLink::on_head(protocol::Tag tag, Bytes head_bytes, const protocol::SectionSizes& sizes) {
  using namespace protocol;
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
      size > core_.settings.max_message_bytes) {
    const Error reason(
        Errc::too_large,
        fmt::format("a message of {} bytes is over the receiver's ms_max_message_bytes ({})", size,
                    core_.settings.max_message_bytes.get()));
    send_away(reason);
    owner_.reset(reason);
  } else if (const Message* message = receiver_.begin(head, sizes, *link_)) {
    traffic_.incoming_seq = head.seq;
    link_->receive_sections({&message->front, &message->middle, &message->data});
  } else {
    link_->hold();
  }
  return {};
}

Error ReadyLink::on_sections(protocol::Tag tag, bool complete) {
  liveness_.on_message_end();
  liveness_.on_activity(link_->input_time());
  if (tag == protocol::Tag::remote_access) {
    after_remote_step(remote_->on_sections(complete));
  } else if (!taking_messages_) {
    traffic_.dropped_message = true;
    receiver_.abandon();
  } else if (complete && session_.receive(traffic_.incoming_seq)) {
    traffic_.useful = true;
    receiver_.deliver(link_->input_time());
  } else {
    status_.count(&Counters::duplicates_dropped, complete ? 1 : 0);
    receiver_.abandon();
  }
  return {};
}

bool ReadyLink::on_whole_message(const protocol::WholeMessage& message) {
  if (message.head().seq <= session_.last_received() || !taking_messages_ ||
      message.sections().size() > core_.settings.max_message_bytes) {
    return false;
  }
  on_peer_frame();
  if (!session_.lossy()) {
    sender_.on_ack(message.head().ack_seq);
  }
  liveness_.on_activity(link_->input_time());
  traffic_.useful = true;
  return receiver_.take(message, *link_, session_);
}

void ReadyLink::on_input_done() {
  receiver_.flush();
  status_.count(&Counters::copied_bytes, link_->take_copied_bytes());
  liveness_.on_bytes(link_->input_time());
  if (receiver_.in_message() || (remote_ && remote_->in_frame())) {
    liveness_.on_partial_message(link_->input_time(), link_->bytes_received());
  }
  if (const TimePoint due = liveness_.next_check(); due < timer_due_) {
    set_timer(due);
  }
  if (!session_.lossy() && session_.last_received() != traffic_.acked_seq) {
    link_->flush_soon();
  }
}

// Sending.

void ReadyLink::fill() {
  if (!link_->has_room() || status_.marked_down.load(std::memory_order_relaxed)) {
    return;
  }
  write_signals();
  traffic_.remote_first = remote_ && !traffic_.remote_first;
  if (!traffic_.remote_first) {
    write_messages();
  }
  if (remote_) {
    after_remote_step(remote_->fill());
  }
  if (traffic_.remote_first) {
    write_messages();
  }
  if (traffic_.their_leaving == Notice::due && link_ && link_->has_room()) {
    write_leaving_seen();
  }
}

void ReadyLink::write_leaving_seen() {
  if (!sender_.has_unsent() || link_->writer().total_bytes() >= traffic_.confirm_after_bytes) {
    traffic_.their_leaving = Notice::sent;
    write(link_->writer(), protocol::LeavingSeen{});
  }
}

void ReadyLink::write_messages() {
  if (!link_->has_room()) {
    return;
  }
  const bool dropped = sender_.may_expire() && drop_expired();
  if (session_.may_write() && sender_.has_unsent()) {
    traffic_.acked_seq = session_.last_received();
    traffic_.wrote_message = true;
    sender_.fill(*link_, traffic_.acked_seq);
  } else if (!session_.lossy() && session_.last_received() != traffic_.acked_seq) {
    traffic_.acked_seq = session_.last_received();
    write(link_->writer(), protocol::Ack{traffic_.acked_seq});
  }
  // Only now, or a callback could queue a message that has expired too.
  if (dropped) {
    sender_.report_dropped();
  }
}

/// A timer would be too late if this turn has been long. The clock is read here in place of in
/// on_written(), so that expiry costs a batch no further reading.
bool ReadyLink::drop_expired() {
  if (!session_.may_write() || !sender_.has_unsent()) {
    return false;
  }
  const TimePoint now = status_.now();
  const bool dropped = sender_.drop_expired(now);
  if (sender_.has_unsent()) {
    liveness_.on_activity(now);
    traffic_.activity_noted = true;
  }
  return dropped;
}

void ReadyLink::write_signals() {
  using namespace protocol;
  FrameWriter& writer = link_->writer();
  for (const Stamp& stamp : traffic_.echoes_due) {
    write(writer, KeepaliveAck{stamp});
  }
  traffic_.echoes_due.clear();
  if (std::exchange(traffic_.heartbeat_due, false)) {
    const auto pace =
        std::chrono::ceil<std::chrono::milliseconds>(wanted_heartbeat_interval(core_.settings));
    write(writer, Keepalive{{Stamp::kHeartbeat, static_cast<uint32_t>(pace.count())}});
  }
  if (status_.keepalive_wanted.load(std::memory_order_relaxed) &&
      status_.keepalive_wanted.exchange(false)) {
    liveness_.on_activity(status_.now());
    write(writer, Keepalive{stamp_of(link_->worker().wall_clock())});
  }
  if (std::exchange(traffic_.pace_check_due, false)) {
    write(writer, Keepalive{{Stamp::kFlush, traffic_.pace_changes}});
  }
  if (traffic_.their_leaving == Notice::due) {
    write_leaving_seen();  // Here too, since messages may fill every batch.
  }
  if (traffic_.our_leaving == Notice::due) {
    traffic_.our_leaving = Notice::sent;
    write(writer, Leaving{});
  }
  if (std::exchange(traffic_.probe_due, false)) {
    write(writer, Keepalive{{Stamp::kFlush, 0}});
  }
}

void ReadyLink::on_written(uint64_t offset, bool stalled) {
  status_.send_stalled.store(stalled, std::memory_order_relaxed);
  if (stalled) {
    status_.count(&Counters::send_stalls, 1);
  }
  if (sender_.is_writing()) {
    status_.count(&Counters::copied_bytes, link_->take_copied_bytes());
    if (!std::exchange(traffic_.activity_noted, false)) {
      liveness_.on_activity(status_.now());
    }
    room_.watch.on_progress();
    sender_.on_written(offset, session_.lossy());
  }
  if (stalled || room_.account.bytes() > core_.send_budget.floor_bytes()) {
    watch_sending();
  }
}

// Watching the peer.

void ReadyLink::look_for_room() {
  room_.look();
  if (room_.account.waits_for_others()) {
    room_.on_shortage(sender_.empty(), status_.now());
    watch_sending();
  }
}

void ReadyLink::watch_sending() {
  if (!room_.watch.watching()) {
    room_.watch.start(status_.now());
    if (room_.watch.next_look() < timer_due_) {
      set_timer(room_.watch.next_look());
    }
  }
}

/// Returns false if it has ended the connection.
bool ReadyLink::check_sending() {
  const bool deaf = link_->held() && !status_.send_stalled;
  const protocol::SendWatch::Finding finding =
      room_.watch.look(status_.now(), sender_.empty(), deaf);
  if (finding.reader_short_of_room) {
    room_.note_shortage(status_.now());
  }
  if (deaf) {
    room_.account.end_overdraft();  // The peer has taken it, so others need not wait for our pause.
  }
  if (finding.stalled && room_.is_wanted_by_others(!link_->held(), status_.now())) {
    owner_.on_link_lost(
        {Errc::over_limit,
         "the peer has taken nothing for too long (ms_send_stall_timeout), and its queued "
         "messages take room that is needed (ms_total_send_queue_bytes)"},
        true);
    return false;
  }
  if (sender_.empty() && !status_.send_stalled) {
    room_.watch.stop();
  }
  look_for_room();
  return true;
}

void ReadyLink::on_timer() {
  if (status_.now() >= room_.watch.next_look() && !check_sending()) {
    return;
  }
  // The device serves the peer's transfers unseen.
  const bool exposed = remote_ && remote_->has_exposures();
  // What we wrote may still be crossing a slow link, and heartbeats will find a peer that is dead.
  const bool in_transit = !sender_.empty() && link_->agreed(protocol::kHeartbeats) &&
                          core_.settings.heartbeat_timeout.get() != Duration::zero();
  if (exposed || in_transit) {
    liveness_.on_activity(status_.now());
  }
  const Liveness::Verdict verdict =
      liveness_.check(status_.now(), link_->held(), receiver_.demand());
  if (verdict.timeout) {
    traffic_.useful = true;
    owner_.on_link_lost(verdict.timeout, false);
    return;
  }
  // Ceph echoes only the latest stamp, which must stay that of the flush.
  if (verdict.send_heartbeat && (!traffic_.probed || link_->agreed(protocol::kHeartbeats))) {
    traffic_.heartbeat_due = true;
    link_->flush_soon();
  }
  set_timer(std::min(liveness_.next_check(), room_.watch.next_look()));
}

void ReadyLink::set_timer(TimePoint due) {
  timer_due_ = due;
  due == TimePoint::max() ? timer_->cancel() : timer_->set(with_slack(due, status_.now()));
}

}  // namespace msgr
