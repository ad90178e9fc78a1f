#include "msg/os/LineWriter.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <ctime>
#include <string>

#include "msg/os/Descriptor.h"

namespace msgr {
namespace {

/// While it lives, a write of this thread fails where it would end or stop the process.
class WriteSignalsDiscarded {
 public:
  WriteSignalsDiscarded() {
    sigset_t pending;
    sigpending(&pending);
    sigemptyset(&discarded_);
    for (const int number : {SIGPIPE, SIGXFSZ, SIGTTOU}) {
      // One that is pending is blocked already, and belongs to the application.
      if (sigismember(&pending, number) == 0) {
        sigaddset(&discarded_, number);
      }
    }
    pthread_sigmask(SIG_BLOCK, &discarded_, &previous_);
  }
  WriteSignalsDiscarded(const WriteSignalsDiscarded&) = delete;
  WriteSignalsDiscarded& operator=(const WriteSignalsDiscarded&) = delete;
  ~WriteSignalsDiscarded() {
    const timespec at_once{};
    sigdelset(&discarded_, SIGTTOU);  // It is not raised while it is blocked.
    sigtimedwait(&discarded_, nullptr, &at_once);
    pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  }

 private:
  sigset_t discarded_{};
  sigset_t previous_{};
};

size_t bytes_taken(ssize_t result) { return static_cast<size_t>(std::max<ssize_t>(result, 0)); }

}  // namespace

void LineWriter::write(std::string_view line) {
  const bool was_within_line = within_line_.exchange(false);
  const size_t dropped = dropped_.exchange(0);
  std::string text = was_within_line ? "\n" : "";
  if (dropped > 0) {
    text += fmt::format("msgr warning: {} lines were dropped, as the log had no room for them\n",
                        dropped);
  }
  const size_t notice_bytes = text.size();
  text += line;

  const size_t taken = write_without_waiting(text);
  if (taken < text.size()) {
    dropped_ += 1 + (taken < notice_bytes ? dropped : 0);
    within_line_ = taken == 0 ? was_within_line : text[taken - 1] != '\n';
  }
}

size_t LineWriter::write_without_waiting(std::string_view text) {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) {
    return 0;
  }
  if (S_ISSOCK(status.st_mode)) {
    return bytes_taken(send(descriptor_, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL));
  }
  const WriteSignalsDiscarded signals;
  const bool is_pipe = S_ISFIFO(status.st_mode);
  if (!is_pipe && isatty(descriptor_) == 0) {
    return bytes_taken(::write(descriptor_, text.data(), text.size()));
  }
  // O_NONBLOCK on the descriptor would reach all who share it, so this opens the file anew.
  const Descriptor own(open(fmt::format("/proc/self/fd/{}", descriptor_).c_str(),
                            O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!own) {
    // As when the process is out of descriptors, or has given up the rights of the pipe's owner.
    return write_while_ready(text, is_pipe ? PIPE_BUF : 1);
  }
  return bytes_taken(::write(own.get(), text.data(), text.size()));
}

/// `piece_bytes` is the room that poll() promises. It promises it to one writer only.
size_t LineWriter::write_while_ready(std::string_view text, size_t piece_bytes) {
  if (polling_.exchange(true)) {
    return 0;
  }
  size_t taken = 0;
  pollfd ready{descriptor_, POLLOUT, 0};
  while (taken < text.size() && poll(&ready, 1, 0) == 1 && ready.revents == POLLOUT) {
    const std::string_view piece = text.substr(taken, piece_bytes);
    const size_t more = bytes_taken(::write(descriptor_, piece.data(), piece.size()));
    if (more == 0) {
      break;
    }
    taken += more;
  }
  polling_ = false;
  return taken;
}

}  // namespace msgr
