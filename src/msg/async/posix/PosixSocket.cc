#include "msg/async/posix/PosixSocket.h"

#include <cerrno>

#include "msg/async/tcp/TcpSteps.h"
#include "msg/os/Assert.h"

namespace msgr {

PosixSocket::PosixSocket(std::shared_ptr<PosixContext> tcp, Worker& worker,
                         const DialOptions& options)
    : tcp_(std::move(tcp)),
      worker_(worker),
      local_(options.source.value_or(SocketAddress())),
      peer_(options.peer),
      state_(State::dialling) {}

PosixSocket::PosixSocket(std::shared_ptr<PosixContext> tcp, Worker& worker, SocketHandle handle,
                         const SocketAddress& peer)
    : tcp_(std::move(tcp)),
      worker_(worker),
      handle_(std::move(handle)),
      local_(handle_.local_address()),
      peer_(peer),
      state_(State::accepted) {}

SocketInfo PosixSocket::info() const { return {.stack = "posix", .local = local_, .peer = peer_}; }

void PosixSocket::on_session_ready(const SessionHints& /*hints*/) { stop_keepalives(handle_); }

// Opening

void PosixSocket::start(SocketEvents& events) {
  MSGR_ASSERT(events_ == nullptr);
  events_ = &events;
  if (state_ == State::closed) {
    return;
  }
  commons_ = &tcp_->commons_of(worker_);
  catch_up_ = worker_.make_deferred([this] { catch_up(); });
  failure_ = open_and_watch();
  if (failure_ || state_ == State::accepted) {
    catch_up_->schedule();
  } else {
    watch_->want_writable();
  }
}

Error PosixSocket::open_and_watch() {
  if (state_ == State::dialling) {
    if (Error error = begin_dial(*tcp_, handle_, local_, peer_)) {
      return error;
    }
  }
  auto watch = worker_.watch(handle_.get(), [this] { read_now(); }, [this] { handle_writable(); });
  if (!watch) {
    return watch.error();
  }
  watch_ = *std::move(watch);
  return {};
}

void PosixSocket::finish_dial() {
  const std::optional<Error> outcome = dial_outcome(handle_, local_, peer_);
  if (!outcome) {
    watch_->want_writable();
  } else if (*outcome) {
    end(*outcome);
  } else {
    become_open();
  }
}

void PosixSocket::become_open() {
  state_ = State::open;
  reader_.delivery().start(*events_);
  if (!sending_) {
    ::shutdown(handle_.get(), SHUT_WR);
  }
  watch_->want_readable();
  events_->on_connected();
}

void PosixSocket::catch_up() {
  if (state_ == State::accepted) {
    if (failure_) {
      events_->on_connected();
    } else {
      become_open();
      return;
    }
  }
  if (reader_.delivery().is_ready()) {
    read_now();  // What the peer sent before it failed may say why.
  } else if (failure_ && state_ != State::closed && failure_.code() != Errc::end_of_stream) {
    end(failure_);
  }
}

// Sending

void PosixSocket::send(BufferList& bytes) {
  if (state_ != State::open || !sending_ || awaiting_writable_) {
    return;
  }
  if (const int number = write_some(handle_, bytes); number == EAGAIN) {
    full_since_ = worker_.now();
  } else if (number != 0) {
    failure_ = send_failure(peer_, number);
    sending_ = false;
    catch_up_->schedule();
    return;
  }
  if (!bytes.empty()) {
    awaiting_writable_ = true;
    watch_->want_writable();
  }
}

void PosixSocket::handle_writable() {
  if (state_ == State::dialling) {
    finish_dial();
  } else if (std::exchange(awaiting_writable_, false) && sending_) {
    if (const std::optional<TimePoint> since = std::exchange(full_since_, std::nullopt)) {
      adapt_unsent_limit(handle_, unsent_limit_, worker_.now() - *since);
    }
    events_->on_writable();
  }
}

void PosixSocket::shutdown() {
  if (std::exchange(sending_, false) && state_ == State::open) {
    ::shutdown(handle_.get(), SHUT_WR);
  }
}

// Receiving

void PosixSocket::receive_into(BufferList destination) {
  if (state_ == State::open) {
    reader_.consider_gathering(*tcp_, worker_, handle_, destination.size());
  }
  reader_.receive_into(std::move(destination));
}

void PosixSocket::set_receiving(bool receiving) {
  const bool changed = reader_.delivery().is_receiving() != receiving;
  reader_.delivery().set_receiving(receiving);
  if (!changed || state_ != State::open) {
    return;
  }
  if (failure_ || (receiving && reader_.holds_bytes())) {
    catch_up_->schedule();
  } else if (receiving) {
    watch_->want_readable();
  }
}

bool PosixSocket::read_now() {
  const TcpReader::Progress progress = reader_.read(*tcp_, handle_, commons_->scratch);
  if (progress.error && (failure_ || *progress.error != EAGAIN)) {
    end(failure_ ? failure_ : stream_end(peer_, *progress.error));
  }
  if (progress.bytes > 0 && tcp_->workers_spin && reader_.delivery().is_ready()) {
    commons_->spin_reader.note_input(worker_, *this);
  }
  await_input();
  return progress.bytes > 0;
}

void PosixSocket::await_input() {
  if (reader_.delivery().is_ready() && !commons_->spin_reader.reads(*this)) {
    watch_->want_readable();
  }
}

// Closing

void PosixSocket::end(Error reason) {
  close();
  events_->on_closed(std::move(reason));
}

void PosixSocket::close() {
  if (state_ == State::dialling && handle_) {
    handle_.disconnect();  // If it connected to itself, it would block that port.
  }
  if (std::exchange(state_, State::closed) == State::open) {
    commons_->spin_reader.forget(*this);
  }
  reader_.stop();
  watch_.reset();
  handle_.hang_up();
}

}  // namespace msgr
