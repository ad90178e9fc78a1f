#include "msg/async/shm/ShmSocket.h"

#include "msg/os/Assert.h"

namespace msgr::shm {
namespace {

constexpr unsigned kEmptyPollsPerClockReading = 256;

}  // namespace

ShmSocket::ShmSocket(std::shared_ptr<ShmContext> context, Worker& worker, SocketParts parts)
    : context_(std::move(context)),
      worker_(worker),
      commons_(context_->commons_of(worker)),
      parts_(std::move(parts)),
      inbound_(worker, commons_, parts_.memory.incoming(), parts_.doorbell, parts_.peer_process,
               context_->single_copy),
      outbound_(worker, commons_, context_->errands, parts_.memory, parts_.doorbell,
                std::exchange(parts_.beacon, std::nullopt), [this] { wake(); }) {}

SocketInfo ShmSocket::info() const {
  return {.stack = "shm",
          .local = parts_.local,
          .peer = parts_.peer,
          .needs_checksums = context_->checksums};
}

void ShmSocket::start(SocketEvents& events) {
  MSGR_ASSERT(events_ == nullptr);
  events_ = &events;
  if (state_ != State::closed) {
    end_of_turn_ =
        worker_.make_deferred([this] { state_ == State::opening ? open() : drain_doorbell(); });
    end_of_turn_->schedule();
  }
}

void ShmSocket::open() {
  auto watch = worker_.watch(parts_.doorbell.handle().get(), [this] { on_doorbell(); }, {});
  state_ = State::open;
  if (watch) {
    watch_ = std::move(*watch);
    watch_->want_readable();
    delivery_.start(*events_);
    wake();
  }
  events_->on_connected();
  if (!watch && state_ == State::open) {
    end(watch.error());
  }
}

// The user's calls. They raise no event, but wake the socket, so that poll() does.

void ShmSocket::send(BufferList& bytes) {
  if (state_ != State::open) {
    return;
  }
  outbound_.send(bytes);
  // A worker that spins will see the answer without a doorbell.
  if (outbound_.awaits_reader() || context_->polling > Duration::zero()) {
    wake();
  }
}

void ShmSocket::receive_into(BufferList destination) {
  delivery_.receive_into(std::move(destination));
}

void ShmSocket::set_receiving(bool receiving) {
  delivery_.set_receiving(receiving);
  if (receiving) {
    wake();
  }
}

void ShmSocket::shutdown() {
  if (state_ != State::closed) {
    outbound_.end_stream();
  }
}

// Waking and sleeping

// The poll follows in this turn, and schedules the draining behind the replies that it causes.
void ShmSocket::on_doorbell() {
  rung_ = true;
  wake();
}

void ShmSocket::drain_doorbell() {
  if (state_ != State::open) {
    return;
  }
  const bool peer_lives = parts_.doorbell.discard_rings();
  wake();  // What we have just discarded may have been rung after the last poll.
  if (peer_lives) {
    watch_->want_readable();
  } else {
    peer_gone_ = true;
    outbound_.withdraw_offers();
  }
}

void ShmSocket::wake() {
  empty_polls_ = 0;
  if (!polling_ && state_ == State::open) {
    polling_ = worker_.add_poller(*this);
    inbound_.set_asleep(false);
    outbound_.on_awake();
  }
}

bool ShmSocket::poll() {
  bool worked = receive();
  if (std::exchange(rung_, false)) {
    end_of_turn_->schedule();
  }
  if (state_ == State::open && outbound_.awaits_reader()) {
    const bool was_blocked = outbound_.is_blocked();
    worked |= outbound_.catch_up();
    if (state_ == State::open && was_blocked && !outbound_.is_blocked()) {
      events_->on_writable();
    }
  }
  if (state_ != State::open) {
    return true;
  }
  if (outbound_.is_broken()) {
    end_with_fault(Errc::protocol_error, "it wrote an impossible position into the shared memory");
    return true;
  }
  if (worked) {
    empty_polls_ = 0;
  } else if (peer_gone_ && outbound_.is_blocked()) {
    end_with_fault(Errc::connection_lost, "it went away without reading what was sent");
    return true;
  } else {
    count_empty_poll();
  }
  return worked;
}

// Other work may keep the worker awake for good, and must not pay for a quiet socket.
void ShmSocket::count_empty_poll() {
  if (++empty_polls_ % kEmptyPollsPerClockReading != 0) {
    return;
  }
  const TimePoint now = worker_.now();
  if (empty_polls_ == kEmptyPollsPerClockReading) {
    quiet_since_ = now;
  }
  if (now - quiet_since_ >= context_->polling) {
    prepare_to_sleep();
  }
}

bool ShmSocket::prepare_to_sleep() {
  if (rung_) {
    return false;
  }
  if (delivery_.is_ready() && !(input_ended_ && outbound_.has_offers())) {
    inbound_.set_asleep(true);
    if (inbound_.has_input() || peer_gone_) {
      inbound_.set_asleep(false);
      return false;
    }
  }
  if (!outbound_.prepare_to_sleep() || (peer_gone_ && outbound_.is_blocked())) {
    return false;
  }
  polling_.reset();
  return true;
}

/// Returns whether it delivered anything, or ended the socket.
bool ShmSocket::receive() {
  const ShmInbound::Progress progress = inbound_.receive(delivery_);
  if (progress.end.code() == Errc::end_of_stream || (progress.drained && peer_gone_)) {
    input_ended_ = true;
    // The socket closes with this event, and the peer may still want what we have offered.
    if (!outbound_.has_offers()) {
      end({Errc::end_of_stream, parts_.peer.to_string() + " closed the connection"});
    }
  } else if (progress.end) {
    if (progress.end.code() == Errc::not_supported) {
      context_->note_unreadable_memory(parts_.peer_process->id());
    }
    end_with_fault(
        progress.end.code() == Errc::protocol_error ? Errc::protocol_error : Errc::connection_lost,
        progress.end.message());
  }
  return progress.delivered_bytes > 0 || state_ == State::closed;
}

// Closing

void ShmSocket::end_with_fault(Errc code, std::string_view why) {
  end({code, "lost the connection to " + parts_.peer.to_string() + ": " + std::string(why)});
}

void ShmSocket::end(Error reason) {
  close();
  events_->on_closed(std::move(reason));
}

// The memory stays mapped until the socket is destroyed, since a handler may be calling.
void ShmSocket::close() {
  state_ = State::closed;
  polling_.reset();
  watch_.reset();
  parts_.doorbell.hang_up();
  delivery_.stop();
  outbound_.withdraw_offers();
}

}  // namespace msgr::shm
