#include "msg/async/uring/SocketOutput.h"

#include <algorithm>
#include <cerrno>

#include "msg/async/tcp/TcpSteps.h"

namespace msgr::uring {
namespace {

// Within a host the kernel copies lent memory anyway, before the receiver sees it.
Send::Mode first_long_mode(ZeroCopy wanted, bool leaves_this_host) {
  if (wanted == ZeroCopy::always) {
    return Send::Mode::zero_copy;
  }
  return leaves_this_host || wanted == ZeroCopy::to_any_host ? Send::Mode::zero_copy_with_report
                                                             : Send::Mode::copy;
}

/// A closed socket that still sends from lent memory. A peer that acknowledges nothing would have
/// the kernel hold that memory for minutes, so after a while the connection is reset.
class Lingering {
 public:
  Lingering(Worker& worker, SocketHandle socket, Duration patience)
      : socket_(std::move(socket)), timer_(worker.make_timer([this] {
          socket_.disconnect();
          timer_.reset();
        })) {
    ::shutdown(socket_.get(), SHUT_RDWR);
    timer_->set(worker.now() + patience);
  }

 private:
  SocketHandle socket_;
  std::unique_ptr<Timer> timer_;
};

}  // namespace

SocketOutput::SocketOutput(Owner& owner, const TcpContext& tcp, WorkerRing& ring,
                           const SocketHandle& socket, Readiness& readiness, bool leaves_this_host)
    : owner_(owner),
      ring_(ring),
      socket_(socket),
      readiness_(readiness),
      next_(make_send()),
      long_mode_(first_long_mode(ring.tuning().zero_copy, leaves_this_host)),
      unsent_limit_(tcp.least_unsent_bytes) {}

OperationPtr<Send> SocketOutput::make_send() {
  return make_operation<Send>(ring_, socket_.get(), [this](Send& send, const Completion& result) {
    on_completion(send, result);
  });
}

// Taking bytes

void SocketOutput::send(BufferList& bytes) {
  if (state_ != State::open || bytes.empty()) {
    return;
  }
  if (!next_->is_in_kernel() && !readiness_.wants_writable()) {
    take(bytes);
  }
  owes_room_ = owes_room_ || !bytes.empty();
}

void SocketOutput::take(BufferList& bytes) {
  const size_t queued = next_->bytes.size();
  if (ring_.suits_messages() && queued + bytes.size() <= ring_.tuning().most_batched_send_bytes) {
    batch(bytes);
  } else if (queued == 0 && suits_zero_copy(bytes)) {
    lend(bytes);
  } else if (queued == 0) {
    send_directly(bytes);
  }
}

// Each piece is pinned by itself, so small ones cost more than their copy.
bool SocketOutput::suits_zero_copy(const BufferList& bytes) const {
  return long_mode_ != Send::Mode::copy && bytes.size() >= ring_.tuning().least_zero_copy_bytes &&
         bytes.size() / bytes.buffers().size() >= kPageBytes;
}

// The copy lets the caller fill the same warm memory for its next socket.
void SocketOutput::batch(BufferList& bytes) {
  Buffer copy = Buffer::allocate(bytes.size());
  bytes.copy_to(copy.bytes());
  next_->bytes.append(std::move(copy));
  bytes.clear();
  next_->start();
}

// It takes about what the kernel will accept. Any more would wait here, ahead of later messages.
void SocketOutput::lend(BufferList& bytes) {
  const size_t unsent = unsent_limit_.bytes() > 0 ? unsent_limit_.bytes() : kTcpSendBytesPerTurn;
  const size_t wanted = std::max(2 * unsent, ring_.tuning().least_zero_copy_bytes);
  next_->bytes = bytes.take_front(std::min({wanted, kTcpSendBytesPerTurn, bytes.size()}));
  next_->mode = long_mode_;
  next_->start();
}

void SocketOutput::send_directly(BufferList& bytes) {
  if (const int number = write_some(socket_, bytes); number == EAGAIN) {
    await_room();
  } else if (number != 0) {
    fail(number);
  } else if (!bytes.empty()) {
    readiness_.want_writable();  // The other sockets' turn.
  }
}

void SocketOutput::await_room() {
  full_since_ = ring_.worker().now();
  readiness_.want_writable();
}

// Completions

void SocketOutput::on_completion(Send& send, const Completion& completion) {
  if (Send::is_release(completion)) {
    if (send.was_copied(completion)) {
      long_mode_ = Send::Mode::copy;
    }
    std::erase_if(lent_, [&send](const auto& lent) { return lent.get() == &send; });
    return;
  }
  if (!completion.is_last()) {
    // The kernel keeps the memory, so another operation carries on.
    OperationPtr<Send> successor = make_send();
    successor->bytes = send.bytes;
    successor->mode = send.mode;
    lent_.push_back(std::exchange(next_, std::move(successor)));
  }
  on_sent(completion.result, send.offered_bytes());
}

void SocketOutput::on_sent(int result, size_t offered_bytes) {
  const Send::Mode mode = next_->mode;
  const size_t sent = std::max(result, 0);
  // Released last, since that may run code which closes the socket.
  const BufferList done = next_->bytes.take_front(sent);
  if (mode != Send::Mode::copy) {
    ring_.counters().zero_copy_bytes.add(sent);
  }
  if (next_->bytes.size() < ring_.tuning().least_zero_copy_bytes) {
    next_->mode = Send::Mode::copy;
  }

  if (result == -EAGAIN || (result >= 0 && sent < offered_bytes)) {
    await_room();
  } else if (result >= 0) {
    proceed();
  } else if (mode == Send::Mode::zero_copy_with_report && result == -EINVAL) {
    next_->mode = long_mode_ = Send::Mode::zero_copy;  // Early 6.1 kernels cannot report.
    proceed();
  } else if (mode != Send::Mode::copy && (result == -ENOMEM || result == -ENOBUFS ||
                                          result == -EOPNOTSUPP || result == -EFAULT)) {
    // Lent memory counts as locked. At that limit, each further try would cost a turn. And some
    // memory, such as a device's, can be copied but not pinned.
    next_->mode = long_mode_ = Send::Mode::copy;
    proceed();
  } else {
    fail(-result);
  }
}

void SocketOutput::on_writable() {
  if (const std::optional<TimePoint> since = std::exchange(full_since_, std::nullopt)) {
    adapt_unsent_limit(socket_, unsent_limit_, ring_.worker().now() - *since);
  }
  proceed();
}

/// Does what comes next, now that no operation is pending.
void SocketOutput::proceed() {
  if (!next_->bytes.empty()) {
    next_->start();
  } else if (state_ == State::shutting_down) {
    state_ = State::ended;
    ::shutdown(socket_.get(), SHUT_WR);
  } else if (state_ == State::open && std::exchange(owes_room_, false)) {
    owner_.on_room();
  }
}

// Ending

void SocketOutput::fail(int number) {
  state_ = State::ended;
  const BufferList dropped = std::exchange(next_->bytes, {});
  owner_.on_send_failed(number);
}

void SocketOutput::shutdown() {
  if (state_ == State::open) {
    state_ = State::shutting_down;
    if (next_->bytes.empty()) {
      proceed();
    }
  }
}

void SocketOutput::close(SocketHandle socket) {
  state_ = State::ended;
  if (!next_->is_in_kernel()) {
    write_some(socket, next_->bytes);  // A last word, sent in this same turn, is not lost.
  } else if (next_->mode != Send::Mode::copy) {
    lent_.push_back(std::move(next_));
  }
  next_.reset();
  if (lent_.empty()) {
    socket.hang_up();
    return;
  }
  const auto lingering =
      std::make_shared<Lingering>(ring_.worker(), std::move(socket), ring_.tuning().linger);
  for (const OperationPtr<Send>& send : lent_) {
    send->companion = lingering;
  }
  lent_.clear();
}

}  // namespace msgr::uring
