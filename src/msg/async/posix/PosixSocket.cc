#include "msg/async/posix/PosixSocket.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "msg/internal/AddressScope.h"
#include "msg/os/Assert.h"
#include "msg/os/SystemError.h"

namespace msgr {
namespace {

// What one socket may move before the worker's other sockets get their turn.
constexpr size_t kTcpSendBytesPerTurn = size_t{1088} << 10U;  // A mebibyte with its framing.
constexpr size_t kTcpReceiveBytesPerTurn = size_t{512} << 10U;

/// For a destination this large, an extra read costs less than copying from the scratch buffer.
constexpr size_t kDirectReadBytes = size_t{32} << 10U;
/// What to read after such a destination: enough for its frame's end and the next frame's head.
constexpr size_t kScratchTailBytes = 512;

/// The argument of sendmsg() and recvmsg().
class IoVectors {
 public:
  /// Describes as much of the front of `list` as fits `max_bytes`, and leaves one vector spare.
  IoVectors(const BufferList& list, size_t max_bytes) {
    header_.msg_iov = vectors_.data();
    for (const Buffer& buffer : list.buffers()) {
      if (bytes_ == max_bytes || header_.msg_iovlen == vectors_.size() - 1) {
        break;
      }
      add(buffer.data(), std::min(buffer.size(), max_bytes - bytes_));
    }
  }

  void add(std::byte* data, size_t size) {
    vectors_[header_.msg_iovlen++] = {data, size};
    bytes_ += size;
  }

  size_t bytes() const { return bytes_; }

  // The kernel takes a single piece faster without the header.
  ssize_t send(int descriptor) const {
    return header_.msg_iovlen == 1 ? ::send(descriptor, vectors_[0].iov_base, bytes_, MSG_NOSIGNAL)
                                   : sendmsg(descriptor, &header_, MSG_NOSIGNAL);
  }
  ssize_t receive(int descriptor) {
    return header_.msg_iovlen == 1 ? recv(descriptor, vectors_[0].iov_base, bytes_, 0)
                                   : recvmsg(descriptor, &header_, 0);
  }

 private:
  msghdr header_{};
  size_t bytes_ = 0;
  std::array<iovec, IOV_MAX> vectors_;
};

}  // namespace

PosixSocket::PosixSocket(std::shared_ptr<TcpContext> tcp, Worker& worker,
                         const DialOptions& options)
    : tcp_(std::move(tcp)),
      worker_(worker),
      local_(options.source.value_or(SocketAddress())),
      peer_(options.peer),
      state_(State::dialling) {}

PosixSocket::PosixSocket(std::shared_ptr<TcpContext> tcp, Worker& worker, SocketHandle handle,
                         const SocketAddress& peer)
    : tcp_(std::move(tcp)),
      worker_(worker),
      handle_(std::move(handle)),
      local_(handle_.local_address()),
      peer_(peer),
      state_(State::accepted) {}

SocketInfo PosixSocket::info() const { return {.stack = "posix", .local = local_, .peer = peer_}; }

// From here on the session's heartbeats judge the peer. A socket that never gets a session, such as
// another stack's silent side channel, keeps TCP's keepalives.
void PosixSocket::on_session_ready(const SessionHints& /*hints*/) {
  if (handle_) {
    handle_.set_option(SOL_SOCKET, SO_KEEPALIVE, 0);
  }
}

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
    if (Error error = dial()) {
      return error;
    }
  }
  auto watch = worker_.watch(handle_.get(), [this] { receive(); }, [this] { handle_writable(); });
  if (!watch) {
    return watch.error();
  }
  watch_ = *std::move(watch);
  return {};
}

std::string PosixSocket::dial_action() const { return "cannot connect to " + peer_.to_string(); }

Error PosixSocket::dial() {
  const std::string action = dial_action();
  Result<SocketHandle> handle = tcp_->open(peer_, action);
  if (!handle) {
    return handle.error();
  }
  handle_ = *std::move(handle);
  if (local_.family() != AF_UNSPEC) {
    const std::string action_from = action + " from " + local_.to_string();
    if (local_.family() != peer_.family()) {
      return {Errc::invalid_argument, action_from + ": use one IP version for both"};
    }
    // Leaves the choice of port to connect(), which can use one port for many peers.
    handle_.set_option(IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    if (bind(handle_.get(), local_.native(), local_.native_length()) != 0) {
      return explain_errno(errno, action_from);
    }
  }
  if (connect(handle_.get(), peer_.native(), peer_.native_length()) == 0 || errno == EINPROGRESS) {
    return {};
  }
  if (errno == EADDRNOTAVAIL) {
    return {Errc::address_unavailable,
            action +
                ": no local address and port is free for it; check that this host has an "
                "address of that IP version, and the sysctl net.ipv4.ip_local_port_range"};
  }
  return explain_errno(errno, action);
}

void PosixSocket::finish_dial() {
  // Asking again tells success from failure, and both from a spurious wake-up.
  int number = connect(handle_.get(), peer_.native(), peer_.native_length()) == 0 ? 0 : errno;
  if (number == EALREADY) {
    watch_->want_writable();
    return;
  }
  if (number == 0 || number == EISCONN) {
    local_ = handle_.local_address();
    // Dialling an unused port of this host can, by chance, connect the socket to itself.
    number = unmapped(local_) == destination_of(peer_) ? ECONNREFUSED : 0;
  }
  if (number == 0) {
    become_open();
  } else {
    end(explain_errno(number, dial_action()));
  }
}

void PosixSocket::become_open() {
  state_ = State::open;
  delivery_.start(*events_);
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
  if (delivery_.is_ready()) {
    receive();  // What the peer sent before it failed may say why.
  } else if (failure_ && state_ != State::closed && failure_.code() != Errc::end_of_stream) {
    end(failure_);
  }
}

// Sending

void PosixSocket::send(BufferList& bytes) {
  if (state_ != State::open || !sending_ || awaiting_writable_) {
    return;
  }
  for (size_t budget = kTcpSendBytesPerTurn; budget > 0 && !bytes.empty();) {
    const IoVectors vectors(bytes, budget);
    const ssize_t result = vectors.send(handle_.get());
    if (result < 0 && errno != EAGAIN) {
      // EPIPE comes only when the peer's orderly end arrived before its reset.
      failure_ = lost(errno == EPIPE ? 0 : errno);
      sending_ = false;
      catch_up_->schedule();
      return;
    }
    const size_t sent = std::max<ssize_t>(result, 0);
    bytes.drop_front(sent);
    if (sent < vectors.bytes()) {
      full_since_ = worker_.now();
      break;
    }
    budget -= sent;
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
    if (const std::optional<TimePoint> since = std::exchange(full_since_, std::nullopt);
        since && unsent_limit_.on_drained(worker_.now() - *since)) {
      handle_.set_option(IPPROTO_TCP, TCP_NOTSENT_LOWAT, unsent_limit_.bytes());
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
  if (destination.size() >= kDirectReadBytes) {
    scratch_limit_ = kScratchTailBytes;
  }
  if (destination.size() >= WakeThreshold::kLeastDestinationBytes && !wake_threshold_ &&
      tcp_->may_gather_input && state_ == State::open && WakeThreshold::suits(handle_)) {
    wake_threshold_ = std::make_unique<WakeThreshold>(worker_, handle_);
  }
  delivery_.receive_into(std::move(destination));
}

void PosixSocket::set_receiving(bool receiving) {
  const bool changed = delivery_.is_receiving() != receiving;
  delivery_.set_receiving(receiving);
  if (!changed || state_ != State::open) {
    return;
  }
  if (failure_ || (receiving && !held_.empty())) {
    catch_up_->schedule();
  } else if (receiving) {
    watch_->want_readable();
  }
}

/// Returns whether it read anything.
bool PosixSocket::receive() {
  if (delivery_.is_ready() && !held_.empty()) {
    const Buffer held = std::move(held_);
    if (const size_t taken = deliver(held.bytes()); taken < held.size()) {
      held_ = held.slice(taken);
    }
  }
  size_t total = 0;
  while (delivery_.is_ready() && total < kTcpReceiveBytesPerTurn && read_once(total)) {
  }
  if (wake_threshold_ && total > 0) {
    wake_threshold_->await(delivery_.destination().size());
    if (delivery_.destination().empty()) {
      wake_threshold_.reset();
    }
  }
  if (delivery_.is_ready()) {
    await_input(total > 0);
  }
  return total > 0;
}

// If the worker spins and this socket had input twice in a row, it is polled: reading it in every
// turn saves two system calls for each message. Input on another socket ends that.
void PosixSocket::await_input(bool had_some) {
  if (had_some && tcp_->workers_spin && !polling_) {
    PosixSocket* previous = std::exchange(commons_->latest_reader, this);
    if (previous == this) {
      polling_ = worker_.add_poller(*this);
    } else if (previous != nullptr) {
      previous->stop_polling();
    }
  }
  if (!polling_) {
    watch_->want_readable();
  }
}

bool PosixSocket::poll() {
  // Other work may keep the worker awake for good, and must not pay for a quiet socket.
  constexpr unsigned kMostEmptyPolls = 4096;
  const bool had_some = receive();
  empty_polls_ = had_some ? 0 : empty_polls_ + 1;
  if (empty_polls_ == kMostEmptyPolls) {
    empty_polls_ = 0;
    stop_polling();
  }
  return had_some;
}

bool PosixSocket::prepare_to_sleep() {
  stop_polling();
  return true;
}

void PosixSocket::stop_polling() {
  if (std::exchange(polling_, nullptr) && delivery_.is_ready()) {
    watch_->want_readable();
  }
}

/// Adds to `total`, and returns whether the read was full. A shorter one has emptied the socket.
bool PosixSocket::read_once(size_t& total) {
  std::byte* scratch = commons_->scratch.data();
  IoVectors vectors(delivery_.destination(), SocketDelivery::kMaxEventBytes);
  const size_t direct = vectors.bytes();
  if (direct == delivery_.destination().size()) {
    vectors.add(scratch, scratch_limit_);
  }
  const ssize_t result = vectors.receive(handle_.get());
  if (result <= 0) {
    const int number = result == 0 ? 0 : errno;
    if (failure_ || number != EAGAIN) {
      end(failure_ ? failure_ : lost(number));
    }
    return false;
  }

  const auto size = static_cast<size_t>(result);
  total += size;
  const size_t placed = std::min(size, direct);
  if (size > placed) {
    adapt_scratch_limit(size - placed);
  }
  if (placed > 0) {
    delivery_.report_placed(placed);
  }
  const Bytes extra(scratch, size - placed);
  if (const Bytes rest = extra.subspan(deliver(extra)); !rest.empty()) {
    held_ = Buffer::copy_of(rest);
    tcp_->count_copy(rest.size());
  }
  return size == vectors.bytes();
}

// Reads grow while they fill the scratch buffer, as a stream of small frames does. Otherwise they
// stay small, so that little of a large section is read before the user has given its destination.
void PosixSocket::adapt_scratch_limit(size_t filled) {
  if (filled == scratch_limit_) {
    scratch_limit_ = std::min(scratch_limit_ * 4, TcpContext::kScratchBytes);
  } else if (filled < scratch_limit_ / 8 && scratch_limit_ > kPageBytes) {
    scratch_limit_ /= 2;
  }
}

/// Returns how many bytes need not be kept: all of them, unless the user has paused.
size_t PosixSocket::deliver(Bytes bytes) {
  const size_t taken = delivery_.deliver(bytes, [this](size_t size) { tcp_->count_copy(size); });
  return delivery_.is_stopped() ? bytes.size() : taken;
}

// Closing

/// `number` is an errno value, or 0 for an orderly end.
Error PosixSocket::lost(int number) const {
  if (number == 0) {
    return {Errc::end_of_stream, peer_.to_string() + " closed the connection"};
  }
  return explain_errno(number, "lost the connection to " + peer_.to_string());
}

void PosixSocket::end(Error reason) {
  close();
  events_->on_closed(std::move(reason));
}

void PosixSocket::close() {
  if (state_ == State::dialling && handle_) {
    handle_.disconnect();  // If it connected to itself, it would block that port.
  }
  if (std::exchange(state_, State::closed) == State::open && commons_->latest_reader == this) {
    commons_->latest_reader = nullptr;
  }
  polling_.reset();
  wake_threshold_.reset();
  watch_.reset();
  handle_.hang_up();
  delivery_.stop();
  held_ = {};
}

}  // namespace msgr
