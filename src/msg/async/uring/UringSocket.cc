#include "msg/async/uring/UringSocket.h"

#include <cerrno>

#include "msg/async/tcp/TcpSteps.h"
#include "msg/internal/AddressScope.h"
#include "msg/os/Assert.h"

namespace msgr::uring {

UringSocket::UringSocket(std::shared_ptr<UringContext> context, Worker& worker,
                         const DialOptions& options)
    : context_(std::move(context)),
      worker_(worker),
      local_(options.source.value_or(SocketAddress())),
      peer_(options.peer),
      state_(State::dialling) {}

UringSocket::UringSocket(std::shared_ptr<UringContext> context, Worker& worker, SocketHandle handle,
                         const SocketAddress& peer)
    : context_(std::move(context)),
      worker_(worker),
      handle_(std::move(handle)),
      local_(handle_.local_address()),
      peer_(peer),
      state_(State::accepted) {}

SocketInfo UringSocket::info() const { return {.stack = "uring", .local = local_, .peer = peer_}; }

void UringSocket::on_session_ready(const SessionHints& hints) {
  stop_keepalives(handle_);
  if (state_ == State::open) {
    input_->limit_read_ahead(hints.receive_limit_bytes);
  }
}

// Opening

void UringSocket::start(SocketEvents& events) {
  MSGR_ASSERT(events_ == nullptr);
  events_ = &events;
  if (state_ == State::closed) {
    return;
  }
  catch_up_ = worker_.make_deferred([this] { catch_up(); });
  failure_ = open();
  if (failure_ || state_ == State::accepted) {
    catch_up_->schedule();
  } else {
    readiness_->want_writable();
  }
}

Error UringSocket::open() {
  const Result<WorkerRing*> ring = context_->ring_of(worker_);
  if (!ring) {
    return ring.error();
  }
  ring_ = *ring;
  if (state_ == State::dialling) {
    if (Error error = begin_dial(*context_, handle_, local_, peer_)) {
      return error;
    }
  }
  readiness_.emplace(
      *ring_, handle_.get(), [this] { input_->catch_up(); }, [this] { handle_writable(); });
  return {};
}

void UringSocket::handle_writable() {
  if (state_ == State::dialling) {
    finish_dial();
  } else {
    output_->on_writable();
  }
}

void UringSocket::finish_dial() {
  const std::optional<Error> outcome = dial_outcome(handle_, local_, peer_);
  if (!outcome) {
    readiness_->want_writable();
  } else if (*outcome) {
    end(*outcome);
  } else {
    become_open();
  }
}

void UringSocket::become_open() {
  input_.emplace(static_cast<SocketInput::Owner&>(*this), *context_, *ring_, handle_, *readiness_,
                 reader_);
  output_.emplace(static_cast<SocketOutput::Owner&>(*this), *context_, *ring_, handle_, *readiness_,
                  !SocketEnds{local_, peer_}.on_one_host());
  state_ = State::open;
  reader_.delivery().start(*events_);
  if (shut_down_) {
    output_->shutdown();
  }
  events_->on_connected();
  input_->steer();
}

void UringSocket::catch_up() {
  if (state_ == State::accepted) {
    if (!failure_) {
      become_open();
      return;
    }
    events_->on_connected();
  }
  if (reader_.delivery().is_ready()) {
    input_->catch_up();  // What the peer sent before it failed may say why.
  } else if (failure_ && state_ != State::closed && failure_.code() != Errc::end_of_stream) {
    end(failure_);
  }
}

// Sending

void UringSocket::send(BufferList& bytes) {
  if (state_ == State::open) {
    output_->send(bytes);
  }
}

void UringSocket::on_send_failed(int number) {
  failure_ = send_failure(peer_, number);
  input_->finish();
  catch_up_->schedule();
}

void UringSocket::shutdown() {
  shut_down_ = true;
  if (state_ == State::open) {
    output_->shutdown();
  }
}

// Receiving

void UringSocket::receive_into(BufferList destination) {
  const size_t size = destination.size();
  reader_.receive_into(std::move(destination));
  if (state_ == State::open) {
    reader_.consider_gathering(*context_, worker_, handle_, size);
    input_->steer();
  }
}

void UringSocket::set_receiving(bool receiving) {
  reader_.delivery().set_receiving(receiving);
  if (state_ == State::open) {
    input_->steer();
    if (failure_) {
      catch_up_->schedule();
    }
  }
}

// Closing

// The kernel reports a reset once. Every other operation then finds what looks like an orderly end.
void UringSocket::on_input_ended(int number) {
  if (number == 0 && output_->awaits_result()) {
    return;  // The input asks again in the next turn.
  }
  const bool is_reset = number != 0 && number != EAGAIN;
  const bool send_knows_why = failure_ && (!is_reset || failure_.code() != Errc::end_of_stream);
  end(send_knows_why ? failure_ : stream_end(peer_, number));
}

void UringSocket::end(Error reason) {
  close();
  events_->on_closed(std::move(reason));
}

void UringSocket::close() {
  const State before = std::exchange(state_, State::closed);
  reader_.stop();
  if (readiness_) {
    readiness_->stop();
  }
  if (before == State::open) {
    input_->stop();
    output_->close(std::move(handle_));
    return;
  }
  if (before == State::dialling && handle_) {
    handle_.disconnect();  // If it connected to itself, it would block that port.
  }
  handle_.hang_up();
}

}  // namespace msgr::uring
