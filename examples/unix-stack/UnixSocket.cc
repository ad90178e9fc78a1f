#include "UnixSocket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

namespace unix_stack {

void UnixSocket::start(msgr::SocketEvents& events) {
  delivery_.start(events);
  // No event may come from within a method, so the first waits for the end of the loop turn.
  first_event_ = worker_.make_deferred([this, error = open()] {
    if (error) {
      end(error);
    } else if (watch_) {
      watch_->want_readable();
      delivery_.events()->on_connected();
    }
  });
  first_event_->schedule();
}

msgr::Error UnixSocket::open() {
  if (dial_) {
    const msgr::Result<int> descriptor = dial_(info_);
    if (!descriptor) {
      return descriptor.error();
    }
    descriptor_ = *descriptor;
  }
  if (const int bytes = shared_->send_buffer_bytes;
      bytes != 0 && setsockopt(descriptor_, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes) != 0) {
    return msgr::Error::from_errno(errno, "cannot apply ms_unix_sndbuf");
  }
  auto watch = worker_.watch(
      descriptor_, [this] { receive(); }, [this] { delivery_.events()->on_writable(); });
  if (!watch) {
    return watch.error();
  }
  watch_ = *std::move(watch);
  ++shared_->sockets_opened;
  ++shared_->open_sockets;
  return {};
}

void UnixSocket::send(msgr::BufferList& bytes) {
  if (!watch_ || bytes.empty()) {
    return;
  }
  std::vector<iovec> vectors = bytes.iovecs();
  msghdr header{};
  header.msg_iov = vectors.data();
  header.msg_iovlen = std::min<size_t>(vectors.size(), IOV_MAX);
  const ssize_t sent = sendmsg(descriptor_, &header, MSG_NOSIGNAL);
  if (sent < 0 && errno != EAGAIN) {
    shutdown();  // The peer closes in answer, and receive() reports that.
    return;
  }
  bytes.drop_front(std::max<ssize_t>(sent, 0));
  if (!bytes.empty()) {
    ++shared_->short_sends;
    watch_->want_writable();
  }
}

void UnixSocket::receive_into(msgr::BufferList destination) {
  delivery_.receive_into(std::move(destination));
}

void UnixSocket::set_receiving(bool receiving) {
  delivery_.set_receiving(receiving);
  if (receiving && watch_) {
    watch_->want_readable();
  }
}

// One read in a turn, which gives the worker's other sockets theirs.
void UnixSocket::receive() {
  if (!delivery_.is_ready()) {
    return;
  }
  std::array<std::byte, size_t{64} << 10U> scratch;
  const msgr::BufferList& destination = delivery_.destination();
  const bool placing = !destination.empty();
  const msgr::MutableBytes space = placing ? destination.buffers().front().bytes() : scratch;
  const ssize_t result = read(descriptor_, space.data(), space.size());
  if (result == 0) {
    end({msgr::Errc::end_of_stream, "the peer closed the connection"});
    return;
  }
  if (result < 0 && errno != EAGAIN) {
    end(msgr::Error::from_errno(errno, "lost the connection"));
    return;
  }
  watch_->want_readable();  // First, since the handler may close the socket.
  if (result > 0 && placing) {
    delivery_.report_placed(result);
  } else if (result > 0) {
    delivery_.deliver(space.first(result));  // One event, so nothing is left over.
  }
}

void UnixSocket::shutdown() { ::shutdown(descriptor_, SHUT_WR); }

void UnixSocket::end(msgr::Error reason) {
  if (msgr::SocketEvents* events = delivery_.events()) {
    close();
    events->on_closed(std::move(reason));
  }
}

void UnixSocket::close() {
  delivery_.stop();
  if (watch_) {
    watch_.reset();  // Before its descriptor goes.
    --shared_->open_sockets;
  }
  if (descriptor_ >= 0) {
    ::close(std::exchange(descriptor_, -1));
  }
}

}  // namespace unix_stack
