#include "test/msgr/tools/Process.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "test/msgr/support/Environment.h"

namespace msgr::test {
namespace {

int checked(int result, const char* call) {
  if (result < 0) {
    throw std::system_error(errno, std::generic_category(), call);
  }
  return result;
}

std::string contents_of(int descriptor) {
  std::string text;
  std::array<char, 16384> piece{};
  ssize_t count = 0;
  while ((count = pread(descriptor, piece.data(), piece.size(), std::ssize(text))) > 0) {
    text.append(piece.data(), static_cast<size_t>(count));
  }
  return text;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::ostream& operator<<(std::ostream& stream, const Finished& finished) {
  return stream << "status " << finished.status << "\nstdout:\n"
                << finished.out << "\nstderr:\n"
                << finished.err;
}

Process::Process(const Words& command, const ProcessOptions& options)
    : out_(checked(memfd_create("stdout", MFD_CLOEXEC), "memfd_create")),
      err_(checked(memfd_create("stderr", MFD_CLOEXEC), "memfd_create")) {
  // env(1) also reports a missing program.
  Words words = Words{"env"} + options.environment + command;
  std::vector<char*> arguments;
  for (std::string& word : words) {
    arguments.push_back(word.data());
  }
  arguments.push_back(nullptr);

  pid_ = checked(fork(), "fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const char* error_path = options.error_path.c_str();
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(out_, STDOUT_FILENO);
    dup2(*error_path == 0 ? err_ : open(error_path, O_WRONLY | O_NOCTTY | O_CLOEXEC),
         STDERR_FILENO);
    execv("/usr/bin/env", arguments.data());
    _exit(127);
  }
}

Process::~Process() {
  if (running()) {
    signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(out_);
  close(err_);
}

bool Process::running() {
  int status = 0;
  if (!status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
  return !status_;
}

void Process::signal(int number) {
  if (running()) {
    kill(pid_, number);
  }
}

std::string Process::out() const { return contents_of(out_); }
std::string Process::err() const { return contents_of(err_); }

std::string Process::await_line(std::string_view prefix) {
  std::optional<std::string> rest;
  const bool settled = eventually([&] {
    const bool ended = !running();
    const std::string text = "\n" + out();
    const size_t start = text.find("\n" + std::string(prefix));
    const size_t end = start == std::string::npos ? start : text.find('\n', start + 1);
    if (end != std::string::npos) {
      rest = text.substr(0, end).substr(start + 1 + prefix.size());
    }
    return rest || ended;
  });
  if (!settled || !rest) {
    throw std::runtime_error("no line starts with '" + std::string(prefix) + "':\n" + out() +
                             err());
  }
  return *rest;
}

Finished Process::wait() {
  while (!eventually([this] { return !running(); })) {
    signal(SIGKILL);
  }
  return {*status_, out(), err()};
}

Finished run(const Words& command, const ProcessOptions& options) {
  return Process(command, options).wait();
}

TempFolder::TempFolder() : path_(std::filesystem::temp_directory_path() / "msgr-test.XXXXXX") {
  checked(mkdtemp(path_.data()) == nullptr ? -1 : 0, "mkdtemp");
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempFolder::write(std::string_view name, std::string_view contents) const {
  std::ofstream file(path(name), std::ios::binary);
  checked(file << contents << std::flush ? 0 : -1, "write");
  return path(name);
}

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

ReservedPort::ReservedPort(const SocketAddress& host)
    : socket_(checked(socket(host.family(), SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")) {
  checked(bind(socket_, host.native(), host.native_length()), "bind");
  // Set after bind(), so that the kernel chooses a port that nobody shares.
  const int on = 1;
  checked(setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
  sockaddr_in6 bound{};
  socklen_t length = sizeof bound;
  checked(getsockname(socket_, reinterpret_cast<sockaddr*>(&bound), &length), "getsockname");
  address_.socket = SocketAddress::from_native(reinterpret_cast<sockaddr*>(&bound), length);
}

ReservedPort::~ReservedPort() { close(socket_); }

void ReservedPort::listen_in_silence() const { checked(listen(socket_, 64), "listen"); }

}  // namespace msgr::test
