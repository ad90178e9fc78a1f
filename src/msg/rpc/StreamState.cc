#include "msg/rpc/StreamState.h"

namespace msgr::detail {

StreamState::StreamState(Owner& owner, ConnectionRef connection, MessagePtr open,
                         const StreamOptions& options)
    : owner_(owner),
      connection_(std::move(connection)),
      id_(wire::id_of(open->tid)),
      opened_here_(true),
      options_(options),
      priority_(open->priority),
      unsent_open_(std::move(open)),
      receive_window_(options.window_bytes, owner.window_budget()) {}

StreamState::StreamState(Owner& owner, const Message& open, const StreamOptions& options)
    : owner_(owner),
      connection_(open.connection()),
      id_(wire::id_of(open.tid)),
      opened_here_(false),
      options_(options),
      priority_(open.priority),
      session_(open.session()),
      peer_knows_it_(true),
      receive_window_(options.window_bytes, owner.window_budget()) {}

// The application's calls.

void StreamState::read(Callback<void(Result<BufferList>)> done) {
  update_later([this, done = std::move(done)]() mutable {
    receive_window_.open();
    reads_.push_back(std::move(done));
  });
}

void StreamState::write(BufferList data, Callback<void(Error)> done) {
  update_later([this, data = std::move(data), done = std::move(done)]() mutable {
    if (writing_ != Writing::open) {
      return report(std::move(done), {Errc::wrong_state, "a stream was written after its close()"});
    }
    writes_.push_back({std::move(data), std::move(done)});
  });
}

void StreamState::close(Callback<void(Error)> done) {
  update_later([this, done = std::move(done)]() mutable {
    writing_ = std::max(writing_, Writing::closing);
    closes_.push_back(std::move(done));
  });
}

void StreamState::abort(Error reason) {
  update_later([this, reason = std::move(reason)] {
    fail({reason ? reason.code() : Errc::cancelled, reason.message()}, true);
  });
}

void StreamState::set_window(uint64_t bytes) {
  update_later([this, bytes] {
    receive_window_.resize(bytes);
    receive_window_.open();
  });
}

void StreamState::drop() {
  update_later([this] { dropped_ = true; });
}

void StreamState::update_later(Task change) {
  run_on(*connection_, [self = shared_from_this(), change = std::move(change)] {
    self->update([&change] { change(); });
  });
}

// The connection's events.

void StreamState::on_message(Message& message) {
  update([&] { take(message); });
}

void StreamState::resume_grant() {
  update([this] {
    if (std::exchange(grant_lacks_room_, false)) {
      send_grant();
    }
  });
}

void StreamState::resume() {
  update([this] { writes_lack_room_ = false; });
}

void StreamState::on_peer_restart() {
  update([this] {
    if (!unsent_open_) {
      on_peer_lost({Errc::peer_restarted, "the peer restarted during the stream"});
    }
  });
}

void StreamState::on_close(const Error& reason) {
  update([&] { on_peer_lost(reason); });
}

void StreamState::take(Message& message) {
  peer_knows_it_ = true;
  const auto broken = [this](std::string_view how) {
    fail({Errc::protocol_error, "the stream's peer " + std::string(how)}, true);
  };
  switch (message.type) {
    case wire::kStreamChunk:
      if (reading_ != Reading::open || message.data.empty() ||
          message.size() != message.data.size()) {
        return broken("sent a chunk that is malformed, or follows the end");
      }
      if (!receive_window_.push(std::move(message.data))) {
        return broken("overran the window");
      }
      return waiting_since_.reset();
    case wire::kStreamEnd:
      reading_ = std::max(reading_, Reading::end_arrived);
      return;
    case wire::kStreamEndSeen:
      if (writing_ < Writing::end_sent) {
        return broken("confirmed an end that was not sent");
      }
      writing_ = Writing::end_seen;
      return;
    case wire::kStreamGrant: {
      wire::Grant grant;
      if (Decoder(wire::front_of(message)).get(grant.consumed, grant.limit).error()) {
        return broken("sent a grant that is cut short");
      }
      if (send_window_.on_grant(grant)) {
        waiting_since_.reset();
      }
      return;
    }
    case wire::kStreamAbort:
      return fail(wire::read_failure(message).error, false);
    default:
      return;
  }
}

// Moving on.

void StreamState::update(const std::function<void()>& change) {
  const std::shared_ptr<StreamState> self = shared_from_this();  // The owner may let go.
  std::unique_lock lock(mutex_);
  const bool had_seen_end = reading_ >= Reading::end_seen;
  change();
  send_writes();
  complete_operations();
  finish_if_done();
  watch_for_stall();
  const bool grant_due =
      !finished_ && !unsent_open_ && !grant_lacks_room_ && receive_window_.grant_due();
  const bool post_grant = grant_due && !std::exchange(grant_posted_, true);
  const bool post_end_seen = reading_ == Reading::end_seen && !had_seen_end;
  std::vector<Task> reports = std::exchange(reports_, {});
  lock.unlock();
  for (Task& report : reports) {
    std::exchange(report, {})();
  }
  // After the reports: one grant then covers the reads that they begin, and a reader that aborts on
  // seeing the end still fails the writer's close().
  if (post_grant) {
    connection_->post([self] { self->update([&self] { self->send_grant(); }); });
  }
  if (post_end_seen) {
    connection_->post([self] { self->update([&self] { self->send_end_seen(); }); });
  }
}

void StreamState::report(Callback<void(Error)> done, Error error) {
  if (done) {
    waiting_since_.reset();
    reports_.emplace_back([done = std::move(done), error = std::move(error)] { done(error); });
  }
}

void StreamState::complete_operations() {
  for (; !reads_.empty(); reads_.pop_front()) {
    receive_window_.release();
    Result<BufferList> result = BufferList();
    if (!receive_window_.empty()) {
      result = receive_window_.pop();
    } else if (reading_ != Reading::open) {
      reading_ = std::max(reading_, Reading::end_seen);
      receive_window_.close();
    } else if (failure_) {
      result = failure_;
    } else {
      break;
    }
    waiting_since_.reset();
    reports_.emplace_back([done = std::move(reads_.front()), result = std::move(result)]() mutable {
      if (done) {
        done(std::move(result));
      }
    });
  }
  for (; failure_ && !writes_.empty(); writes_.pop_front()) {
    reports_.emplace_back([freed_without_the_lock = std::move(writes_.front().rest)] {});
    report(std::move(writes_.front().done), failure_);
  }
  if (failure_ || writing_ == Writing::end_seen) {
    for (Callback<void(Error)>& done : std::exchange(closes_, {})) {
      report(std::move(done), writing_ == Writing::end_seen ? Error() : failure_);
    }
  }
}

void StreamState::finish_if_done() {
  if (finished_) {
    return;
  }
  if (dropped_ && (writing_ == Writing::open || !is_waiting())) {
    send_end_seen();
    if (writing_ != Writing::end_seen || reading_ != Reading::peer_told) {
      fail({Errc::cancelled, "the Stream was destroyed before it had ended"}, true);
      return complete_operations();
    }
  }
  if (writing_ == Writing::end_seen && reading_ == Reading::peer_told) {
    finish();
  }
}

void StreamState::finish() {
  finished_ = true;
  set_queued_bytes(0);
  owner_.on_finished(incoming_tid());
}

void StreamState::fail(const Error& reason, bool tell_peer) {
  // Even if the peer is gone already, the application wants no more chunks.
  if (reading_ < Reading::end_seen) {
    reading_ = Reading::open;
    reports_.emplace_back([freed_without_the_lock = receive_window_.close()] {});
  }
  if (!finished_ && !unsent_open_) {
    connection_->withdraw(tag());
    if (tell_peer) {
      // At the stream's own priority, so that it cannot overtake the opening message.
      owner_.outbox().send_notice(
          wire::make_failure(wire::kStreamAbort, outgoing_tid(), priority_, {.error = reason}),
          session_);
    }
  }
  if (!failure_) {
    failure_ = {reason.code(), reason.message()};
  }
  if (!finished_) {
    finish();
  }
}

/// Chunks that have arrived together with their end can still be read.
void StreamState::on_peer_lost(const Error& reason) {
  if (reading_ == Reading::open) {
    return fail(reason, false);
  }
  if (!finished_) {
    failure_ = reason;
    finish();
  }
}

void StreamState::watch_for_stall() {
  if (finished_ || (!is_waiting() && !unsent_open_)) {
    return waiting_since_.reset();
  }
  const TimePoint now = connection_->now();
  waiting_since_ = waiting_since_.value_or(now);
  const TimePoint limit = time_after(*waiting_since_, options_.stall_timeout);
  if (limit <= now) {
    const Error fault = connection_->is_connected() ? Error() : connection_->last_error();
    fail({Errc::timed_out, "the stream has made no progress within its stall_timeout" +
                               (fault ? "; there is no connection: " + fault.message() : "")},
         true);
    return complete_operations();
  }
  const TimePoint due =
      unsent_open_ ? std::min(limit, now + Alarm::dial_poll(*connection_)) : limit;
  if (alarm_.rings_by(due)) {
    return;
  }
  alarm_.set(*connection_, due, [weak = weak_from_this()](TimePoint time) {
    if (const std::shared_ptr<StreamState> self = weak.lock()) {
      self->update([&self, time] { self->on_alarm(time); });
    }
  });
}

void StreamState::on_alarm(TimePoint time) {
  alarm_.on_ring(time);
  if (!finished_ && is_waiting() && connection_->state() == ConnectionState::standby) {
    connection_->send_keepalive();
  }
}

// Sending.

/// Leaves the message if it was not sent.
bool StreamState::try_to_send(MessagePtr& message, Callback<void(Outcome)> on_outcome) {
  SendResult sent = connection_->send_message(
      std::move(message), {.on_outcome = std::move(on_outcome), .session = session_, .tag = tag()});
  message = std::move(sent.message);
  // If the connection is closing, its end will fail the stream with the true reason.
  if (sent.error.code() == Errc::queue_full || sent.error.code() == Errc::closed) {
    (message->type == wire::kStreamGrant ? grant_lacks_room_ : writes_lack_room_) = true;
  } else if (!sent) {
    fail(sent.error, true);
  }
  return !sent.error;
}

void StreamState::send_open() {
  if (connection_->state() != ConnectionState::ready) {
    return connection_->send_keepalive();  // With nothing to send, it might not dial.
  }
  const ConnectionInfo peer = connection_->info();
  if (peer.peer_leaving) {
    return fail({Errc::peer_left, "the peer is leaving, and takes no new streams"}, false);
  }
  if (!peer.calls) {
    return fail(peer_lacks_calls(), false);
  }
  session_ = connection_->session();
  try_to_send(unsent_open_);
}

void StreamState::send_writes() {
  if (unsent_open_ && !finished_ && !writes_lack_room_) {
    send_open();
  }
  if (unsent_open_ || finished_ || writes_lack_room_) {
    return;
  }
  for (; !writes_.empty(); writes_.pop_front()) {
    for (BufferList& rest = writes_.front().rest; !rest.empty();) {
      const uint64_t bytes =
          send_window_.next_chunk(std::min(rest.size(), std::max<size_t>(options_.chunk_bytes, 1)));
      if (bytes == 0 || !has_turn_for(bytes) || !send_chunk(rest.slice(0, bytes))) {
        return;
      }
      rest.drop_front(bytes);
    }
    report(std::move(writes_.front().done), {});
  }
  if (writing_ == Writing::closing) {
    MessagePtr end = wire::make_signal(wire::kStreamEnd, outgoing_tid(), priority_);
    writing_ = try_to_send(end) ? Writing::end_sent : writing_;
  }
}

/// The streams of a connection share one window's worth of its send queue. So they take turns on
/// a slow link, and however many there are, they leave room for other messages.
bool StreamState::has_turn_for(uint64_t bytes) const {
  return queued_bytes_ == 0 ||
         queued_bytes_ + wire::chunk_cost(bytes) <= send_window_.size() / owner_.streams_in_queue;
}

bool StreamState::send_chunk(BufferList data) {
  const uint64_t cost = wire::chunk_cost(data.size());
  MessagePtr chunk = wire::make_signal(wire::kStreamChunk, outgoing_tid(), priority_);
  chunk->data = std::move(data);
  if (!try_to_send(chunk, [weak = weak_from_this(), cost](Outcome /*any*/) {
        if (const std::shared_ptr<StreamState> self = weak.lock()) {
          self->update([&self, cost] { self->on_chunk_left(cost); });
        }
      })) {
    return false;
  }
  send_window_.on_sent(cost);
  set_queued_bytes(queued_bytes_ + cost);
  waiting_since_.reset();
  return true;
}

void StreamState::on_chunk_left(uint64_t cost) {
  if (!finished_) {
    set_queued_bytes(queued_bytes_ - cost);
    waiting_since_.reset();
  }
}

void StreamState::set_queued_bytes(uint64_t bytes) {
  if ((bytes != 0) != (queued_bytes_ != 0)) {
    bytes != 0 ? ++owner_.streams_in_queue : --owner_.streams_in_queue;
  }
  queued_bytes_ = bytes;
}

void StreamState::send_grant() {
  grant_posted_ = false;
  if (finished_) {
    return;
  }
  if (const std::optional<wire::Grant> grant = receive_window_.grant_due()) {
    MessagePtr message = wire::make_signal(wire::kStreamGrant, outgoing_tid(), signal_priority(),
                                           Encoder().put(grant->consumed, grant->limit).bytes());
    if (try_to_send(message)) {
      receive_window_.on_granted(*grant);
    }
  }
}

void StreamState::send_end_seen() {
  if (reading_ == Reading::end_seen && !finished_) {
    reading_ = Reading::peer_told;
    owner_.outbox().send_notice(
        wire::make_signal(wire::kStreamEndSeen, outgoing_tid(), signal_priority()), session_);
  }
}

/// Signals overtake bulk data, but must not overtake the opening message.
uint16_t StreamState::signal_priority() const {
  return peer_knows_it_ ? std::max(priority_, kPriorityHigh) : priority_;
}

uint64_t StreamState::tag() const {
  return wire::make_tid(opened_here_ ? wire::kOpenedStreamTag : wire::kAcceptedStreamTag, id_);
}

uint64_t StreamState::outgoing_tid() const {
  return wire::make_tid(opened_here_ ? wire::kFromOpener : wire::kFromAcceptor, id_);
}

}  // namespace msgr::detail
