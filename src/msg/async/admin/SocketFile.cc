#include "msg/async/admin/SocketFile.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/un.h>

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <thread>

#include "msg/Log.h"
#include "msg/os/SystemError.h"

namespace msgr::monitoring {
namespace {

/// `msgr stats` looks for as many.
constexpr size_t kMaxSocketsOfOnePath = 64;
constexpr size_t kMaxSocketPathBytes = sizeof(sockaddr_un::sun_path) - 1;

/// Keeps two daemons that start together from both replacing one dead socket. Anyone who can read
/// the folder can hold its lock, so after a second it goes ahead without.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder)
      : folder_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    for (int tries = 0;
         tries < 100 && flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         ++tries) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  /// Closing alone would leave it with a child that was forked meanwhile.
  ~FolderLock() { flock(folder_.get(), LOCK_UN); }

 private:
  const SocketHandle folder_;
};

SocketHandle unix_socket(int type) {
  return SocketHandle(socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

/// Calls bind() or connect(), and returns 0 or errno.
int call_with_path(int (*call)(int, const sockaddr*, socklen_t), const SocketHandle& socket,
                   const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, kMaxSocketPathBytes);
  return socket && call(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0
             ? 0
             : errno;
}

/// 0 if it is not known.
pid_t listening_process(const std::string& path) {
  const SocketHandle probe = unix_socket(SOCK_STREAM);
  ucred peer{};
  socklen_t length = sizeof peer;
  if (call_with_path(::connect, probe, path) == 0) {
    getsockopt(probe.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
  }
  return peer.pid;
}

std::string cannot_open(const std::string& path) {
  return fmt::format("cannot open the admin socket '{}' (ms_admin_socket)", printable(path));
}

/// Returns false if this very process listens there.
Result<bool> vacate(const std::string& path) {
  if (path.size() > kMaxSocketPathBytes) {
    return Error(Errc::invalid_argument,
                 fmt::format("{}: the path has {} bytes, and a socket's may have {}; choose a "
                             "shorter one",
                             cannot_open(path), path.size(), kMaxSocketPathBytes));
  }
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0) {
    return true;  // bind() will name any obstacle.
  }
  if (!S_ISSOCK(file.st_mode)) {
    return Error(Errc::address_in_use,
                 cannot_open(path) + ": it exists and is not a socket; choose another path");
  }
  // A stream would also be refused by a socket that is bound and does not listen yet.
  const int answer = call_with_path(::connect, unix_socket(SOCK_DGRAM), path);
  if (answer == ECONNREFUSED || answer == ENOENT) {
    if (unlink(path.c_str()) != 0 && errno != ENOENT) {
      const int number = errno;
      return explain_errno(number, cannot_open(path) + ": cannot remove the dead socket there");
    }
    return true;
  }
  if (answer != 0 && answer != EPROTOTYPE) {
    return explain_errno(answer, cannot_open(path) + ": cannot tell if the socket there is in use");
  }
  const pid_t owner = listening_process(path);
  if (owner == getpid()) {
    return false;
  }
  return Error(Errc::address_in_use,
               fmt::format("{}: {} is using it; stop that, or choose another path, such as one "
                           "with $pid in it",
                           cannot_open(path),
                           owner == 0 ? "another process" : fmt::format("process {}", owner)));
}

Result<std::unique_ptr<SocketFile>> listen_at(const std::string& path, size_t number) {
  constexpr int kBacklog = 128;
  SocketHandle listener = unix_socket(SOCK_STREAM);
  // Linux makes the file with the socket's own mode, so it is never wider, and umask can stay.
  int failure = listener && fchmod(listener.get(), S_IRUSR | S_IWUSR) == 0
                    ? call_with_path(::bind, listener, path)
                    : errno;
  struct stat file{};
  if (failure == 0 && (lstat(path.c_str(), &file) != 0 || listen(listener.get(), kBacklog) != 0)) {
    failure = errno;
  }
  if (failure == ENOENT) {
    return Error(Errc::invalid_argument,
                 cannot_open(path) + ": its folder does not exist; create that first");
  }
  if (failure != 0) {
    return failure == EADDRINUSE ? Error::from_errno(failure, cannot_open(path))
                                 : explain_errno(failure, cannot_open(path));
  }
  std::error_code ignored;  // The daemon may change its working directory later.
  return std::make_unique<SocketFile>(std::move(listener), number,
                                      std::filesystem::absolute(path, ignored), file);
}

}  // namespace

Result<std::unique_ptr<SocketFile>> SocketFile::claim(std::string path) {
  if (path.find('\0') != std::string::npos) {
    return Error(Errc::invalid_argument, cannot_open(path) + ": the path has a zero byte in it");
  }
  // Not when the config is read, since a daemon may fork after that.
  for (const std::string_view variable : {"$pid", "${pid}"}) {
    boost::replace_all(path, variable, std::to_string(getpid()));
  }
  const FolderLock lock(std::filesystem::path(path).parent_path() / ".");
  for (size_t number = 0; number < kMaxSocketsOfOnePath; ++number) {
    const std::string candidate = number == 0 ? path : fmt::format("{}.{}", path, number);
    const Result<bool> vacant = vacate(candidate);
    if (!vacant) {
      return vacant.error();
    }
    if (*vacant) {
      return listen_at(candidate, number);
    }
  }
  return Error(Errc::over_limit,
               fmt::format("{}: {} messengers of this process share that path; give others another",
                           cannot_open(path), kMaxSocketsOfOnePath));
}

void SocketFile::remove() {
  const std::string path = std::exchange(path_, {});
  if (struct stat now{};
      lstat(path.c_str(), &now) == 0 && now.st_dev == file_.st_dev && now.st_ino == file_.st_ino) {
    unlink(path.c_str());
  }
}

}  // namespace msgr::monitoring
