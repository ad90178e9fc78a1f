#include "tools/common/AdminClient.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <system_error>

#include "msg/Error.h"

namespace msgr::tool {
namespace {

constexpr size_t kMaxSocketsOfOnePath = 64;
constexpr std::chrono::seconds kAnswerTime{10};
constexpr size_t kMaxAnswerBytes = size_t{256} << 20U;
constexpr std::string_view kCommandSubject = "an answer";

class AdminCall {
 public:
  explicit AdminCall(std::string path, std::string_view subject = "stats",
                     std::chrono::seconds patience = kAnswerTime)
      : path_(std::move(path)),
        subject_(subject),
        patience_(patience),
        socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {}
  AdminCall(const AdminCall&) = delete;
  AdminCall& operator=(const AdminCall&) = delete;
  ~AdminCall() { close(socket_); }

  /// Returns the process that listens.
  Result<pid_t> dial() const {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    if (path_.empty() || path_.size() >= sizeof address.sun_path) {
      return failure(
          fmt::format("a socket's path has from 1 to {} bytes", sizeof address.sun_path - 1));
    }
    path_.copy(address.sun_path, path_.size());
    const timeval patience{patience_.count(), 0};
    ucred peer{};
    socklen_t length = sizeof peer;
    if (socket_ < 0 ||
        setsockopt(socket_, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        getsockopt(socket_, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0) {
      return explain(errno);
    }
    return peer.pid;
  }

  std::string exchange(const std::string& request) const {
    const auto deadline = std::chrono::steady_clock::now() + patience_;
    const std::string line = request + "\n";
    // A daemon that refuses a long request hangs up without reading it all, but says why.
    if (send(socket_, line.data(), line.size(), MSG_NOSIGNAL) < 0 && errno != EPIPE &&
        errno != ECONNRESET) {
      explain(errno).check();
    }
    std::string reply;
    std::array<char, 65536> bytes{};
    for (ssize_t count = 0; (count = recv(socket_, bytes.data(), bytes.size(), 0)) != 0;) {
      if (count > 0) {
        reply.append(bytes.data(), static_cast<size_t>(count));
      } else if (errno == EINTR) {
        continue;  // This process was stopped and continued.
      } else if (errno == ECONNRESET && !reply.empty()) {
        break;
      } else {
        explain(errno).check();
      }
      if (reply.size() > kMaxAnswerBytes || std::chrono::steady_clock::now() > deadline) {
        failure("its answer does not end; is it a msgr admin socket?").check();
      }
    }
    return reply;
  }

  std::string ask(const std::string& request) const {
    std::string reply = exchange(request);
    if (constexpr std::string_view kRefusal = "error: "; reply.starts_with(kRefusal)) {
      failure(reply.substr(0, reply.find('\n')).substr(kRefusal.size(), 200)).check();
    }
    return reply;
  }

 private:
  Error failure(std::string_view reason) const {
    return {Errc::io_error, fmt::format("cannot get {} from '{}': {}", subject_, path_, reason)};
  }

  Error explain(int number) const {
    struct stat file{};
    switch (number) {
      case ENOENT:
        return failure(
            "there is no such socket; start the daemon with the option ms_admin_socket, or "
            "msgr serve with --admin-socket");
      case ECONNREFUSED:
        return failure(stat(path_.c_str(), &file) == 0 && !S_ISSOCK(file.st_mode)
                           ? "it is not a socket"
                           : "nothing listens there; the daemon has gone");
      case EACCES:
        return failure("permission denied; only the daemon's own user and root may ask");
      case EAGAIN:
        return failure(fmt::format(
            "no answer in {} s; is the daemon stopped{}", patience_.count(),
            subject_ == kCommandSubject ? ", or the command slow? It may still take effect" : "?"));
      default:
        return failure(std::generic_category().message(number));
    }
  }

  const std::string path_;
  const std::string subject_;
  const std::chrono::seconds patience_;
  const int socket_;
};

}  // namespace

std::string ask_admin_socket(const std::string& path, const std::string& request) {
  const AdminCall call(path, request);
  call.dial().error().check();
  return call.ask(request);
}

std::vector<std::string> ask_admin_sockets(const std::string& path, const std::string& request) {
  std::vector<std::string> replies;
  const AdminCall first(path);
  const pid_t daemon = *first.dial();
  replies.push_back(first.ask(request));
  // Messengers shut down in any order, so there may be gaps.
  for (size_t number = 1; number < kMaxSocketsOfOnePath; ++number) {
    const AdminCall call(fmt::format("{}.{}", path, number));
    if (const Result<pid_t> process = call.dial(); process && *process == daemon) {
      replies.push_back(call.ask(request));
    }
  }
  return replies;
}

std::vector<AdminReply> command_admin_sockets(const std::string& path, const std::string& request,
                                              std::optional<size_t> only,
                                              std::chrono::seconds patience) {
  std::vector<AdminReply> replies;
  pid_t daemon = 0;
  for (size_t number = 0; number < kMaxSocketsOfOnePath; ++number) {
    const AdminCall call(number == 0 ? path : fmt::format("{}.{}", path, number), kCommandSubject,
                         patience);
    const Result<pid_t> process = call.dial();
    daemon = number == 0 ? *process : daemon;
    if (process && *process == daemon && only.value_or(number) == number) {
      try {
        replies.push_back({number, call.exchange(request)});
      } catch (const ErrorException& problem) {
        replies.push_back({number, {}, problem.error()});
      }
    }
  }
  return replies;
}

}  // namespace msgr::tool
