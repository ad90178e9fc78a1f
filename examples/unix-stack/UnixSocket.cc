#include "UnixSocket.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

namespace unix_stack {

void UnixSocket::start(msgr::SocketEvents& events) {
  events_ = &events;
  // No event may come from within a method, so the first waits for the end of the loop turn.
  first_event_ = worker_.make_deferred([this, error = open()] {
    if (error) {
      end(error);
    } else if (watch_) {
      watch_->want_readable();
      events_->on_connected();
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
  auto watch =
      worker_.watch(descriptor_, [this] { receive(); }, [this] { events_->on_writable(); });
  if (!watch) {
    return watch.error();
  }
  watch_ = *std::move(watch);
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
    watch_->want_writable();
  }
}

void UnixSocket::receive_into(msgr::BufferList destination) {
  destination_ = std::move(destination);
}

void UnixSocket::set_receiving(bool receiving) {
  receiving_ = receiving;
  if (receiving_ && watch_) {
    watch_->want_readable();
  }
}

// One read in a turn, which gives the worker's other sockets theirs.
void UnixSocket::receive() {
  if (!receiving_) {
    return;
  }
  std::array<std::byte, size_t{64} << 10U> scratch;
  const bool placing = !destination_.empty();
  const msgr::MutableBytes space = placing ? destination_.buffers().front().bytes() : scratch;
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
    destination_.drop_front(result);
    events_->on_placed(result);
  } else if (result > 0) {
    events_->on_data(space.first(result));
  }
}

void UnixSocket::shutdown() { ::shutdown(descriptor_, SHUT_WR); }

void UnixSocket::end(msgr::Error reason) {
  if (msgr::SocketEvents* events = events_) {
    close();
    events->on_closed(std::move(reason));
  }
}

void UnixSocket::close() {
  events_ = nullptr;
  watch_.reset();  // Before its descriptor goes.
  destination_.clear();
  if (descriptor_ >= 0) {
    ::close(std::exchange(descriptor_, -1));
  }
}

}  // namespace unix_stack
