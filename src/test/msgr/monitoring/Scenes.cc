#include "test/msgr/monitoring/Scenes.h"

#include <poll.h>
#include <sys/un.h>

#include <array>
#include <sstream>

#include "msg/auth/Auth.h"

namespace msgr::test {
namespace {

class Credulous final : public AuthMethod {
 public:
  explicit Credulous(std::string_view name) : name_(name) {}

  uint32_t id() const override { return 0x7777; }
  std::string name() const override { return "credulous"; }
  bool supports_secure_mode() const override { return false; }
  std::unique_ptr<AuthExchange> dial(const AuthContext& /*context*/) override {
    return std::make_unique<Exchange>(name_, false);
  }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override {
    return std::make_unique<Exchange>(name_, true);
  }

 private:
  struct Exchange final : AuthExchange {
    Exchange(std::string name, bool accepts) : peer(std::move(name)), accepting(accepts) {}
    void step(Bytes /*payload*/, bool peer_done, Reply reply) override {
      reply({.done = accepting || peer_done, .peer_name = peer});
    }
    std::string peer;
    bool accepting;
  };

  std::string name_;
};

void call_at(int (*call)(int, const sockaddr*, socklen_t), int socket, const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (call(socket, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    Error::from_errno(errno, path).check();
  }
}

}  // namespace

NodeOptions osd_at(const std::string& path, const Policy& policy, const std::string& options) {
  return osd({policy, options + " ms_admin_socket=" + path});
}

NodeOptions proving(std::string_view name, NodeOptions options) {
  options.messenger.auth_methods = {std::make_shared<Credulous>(name)};
  return options;
}

void slow_down(Node& node, Duration time) {
  node.set_hooks({.message = [time](MessagePtr& message) {
    std::this_thread::sleep_for(time);
    message.reset();
  }});
}

void flood(const ConnectionRef& connection) {
  const Buffer data = pattern(kMegabyte, 1);
  for (int i = 0; i < 96; ++i) {
    MessagePtr message = numbered(0);
    message->data = data;
    send(connection, std::move(message));
  }
}

testing::AssertionResult promtool_accepts(const std::string& page) {
  const TempFolder folder;
  const std::string program = access(MSGR_PROMTOOL, X_OK) == 0 ? MSGR_PROMTOOL : "promtool";
  const Finished check =
      run({"sh", "-c", R"("$0" check metrics <"$1")", program, folder.write("page", page)});
  if (check.status == 127) {
    throw std::runtime_error("promtool is missing; scripts/test fetches it");
  }
  return testing::AssertionResult(check.status == 0 && check.err.empty()) << check;
}

double metric(const std::string& page, const std::string& prefix, std::string_view labels) {
  std::vector<double> values;
  std::istringstream lines(page);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(prefix + "{") && line.find(labels) != std::string::npos) {
      values.push_back(std::stod(line.substr(line.rfind(' '))));
    }
  }
  if (values.size() != 1) {
    throw std::runtime_error(std::to_string(values.size()) + " series match " + prefix + " " +
                             std::string(labels));
  }
  return values[0];
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) {
    ++count;
  }
  return count;
}

UnixEnd::UnixEnd(int type, int family) : socket_(socket(family, type | SOCK_CLOEXEC, 0)) {
  const timeval patience{kPatience.count(), 0};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
}

UnixEnd UnixEnd::dial(const std::string& path) {
  UnixEnd end(SOCK_STREAM);
  call_at(::connect, end.descriptor(), path);
  return end;
}

UnixEnd UnixEnd::dial(const SocketAddress& address) {
  UnixEnd end(SOCK_STREAM, address.family());
  if (::connect(end.descriptor(), address.native(), address.native_length()) != 0) {
    Error::from_errno(errno, address.to_string()).check();
  }
  return end;
}

UnixEnd UnixEnd::bound_to(const std::string& path, int type) {
  UnixEnd end(type);
  call_at(::bind, end.descriptor(), path);
  return end;
}

void UnixEnd::write(std::string_view bytes) const {
  if (::send(descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL) < 0) {
    Error::from_errno(errno, "send").check();
  }
}

std::string UnixEnd::read_to_end() const {
  std::string text;
  std::array<char, 16384> bytes{};
  ssize_t count = 0;
  while ((count = recv(descriptor(), bytes.data(), bytes.size(), 0)) > 0) {
    text.append(bytes.data(), static_cast<size_t>(count));
  }
  if (count < 0 && errno != ECONNRESET) {
    Error::from_errno(errno, "recv").check();
  }
  return text;
}

bool UnixEnd::hung_up() const {
  pollfd event{descriptor(), POLLRDHUP, 0};
  return poll(&event, 1, 0) == 1;
}

std::string ask(const std::string& path, std::string_view request) {
  const UnixEnd client = UnixEnd::dial(path);
  client.write(request);
  return client.read_to_end();
}

}  // namespace msgr::test
