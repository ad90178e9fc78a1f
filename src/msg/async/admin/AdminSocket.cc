#include "msg/async/admin/AdminSocket.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "msg/config/Values.h"
#include "msg/os/QuietThread.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {
namespace {

constexpr size_t kMaxAdminClients = 32;
constexpr std::chrono::seconds kAdminClientTime{5};
constexpr size_t kMaxAdminRequestBytes = 64;
constexpr size_t kMaxUnreadReplyBytes = size_t{32} << 20U;
/// Each connection has some 70 series.
constexpr size_t kMaxPrometheusConnections = 1000;
/// The pause after running out of descriptors or memory.
constexpr std::chrono::milliseconds kAdminRest{50};

}  // namespace

Result<std::unique_ptr<AdminSocket>> AdminSocket::open(
    const std::string& path, const Messenger& messenger,
    const std::vector<std::shared_ptr<Worker>>& workers, std::string options_reply) {
  Result<std::unique_ptr<SocketFile>> file = SocketFile::claim(path);
  if (!file) {
    return file.error();
  }
  std::unique_ptr<AdminSocket> admin(new AdminSocket(messenger, *std::move(file)));
  admin->options_reply_ = std::move(options_reply);
  for (const std::shared_ptr<Worker>& worker : workers) {
    admin->probes_.push_back({worker});
  }
  Result<std::thread> thread =
      start_quiet_thread("msgr-admin", [self = admin.get()] { self->run(); });
  if (!thread) {
    return thread.error();
  }
  admin->thread_ = *std::move(thread);
  return admin;
}

AdminSocket::~AdminSocket() {
  close();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void AdminSocket::close() {
  closed_ = true;
  file_->remove();
  ::shutdown(file_->descriptor(), SHUT_RDWR);  // Which also ends the thread's poll().
}

void AdminSocket::run() {
  while (!closed_) {
    try {
      turn();
    } catch (const std::bad_alloc&) {
      keep_clients(0);
      std::this_thread::sleep_for(kAdminRest);
    }
  }
  keep_clients(0);
}

void AdminSocket::turn() {
  using std::chrono::milliseconds;
  using std::chrono::steady_clock;
  std::vector<pollfd> events = {{file_->descriptor(), POLLIN, 0}};
  for (const Client& client : clients_) {
    events.push_back(
        {client.socket.get(), static_cast<short>(client.reply.empty() ? POLLIN : POLLOUT), 0});
  }
  int timeout = -1;
  if (!clients_.empty()) {
    const Duration left = std::max(clients_.front().deadline - steady_clock::now(), Duration());
    timeout = static_cast<int>(std::chrono::ceil<milliseconds>(left).count());
  }
  if (poll(events.data(), events.size(), timeout) < 0) {
    std::this_thread::sleep_for(kAdminRest);
    return;
  }

  // At most one reply is made in a turn, so that unread ones are shed before they fill memory.
  bool may_answer = true;
  auto event = events.begin();
  for (auto client = clients_.begin(); client != clients_.end();) {
    bool stays = steady_clock::now() < client->deadline;
    if ((++event)->revents != 0 && stays) {
      if (!client->reply.empty()) {
        stays = write_reply(*client);
      } else if (may_answer) {
        stays = read_request(*client);
        may_answer = client->reply.empty();
      }
    }
    if (!stays) {
      client->socket.hang_up();
    }
    client = stays ? std::next(client) : clients_.erase(client);
  }
  shed_unread_replies();
  if (events.front().revents != 0 && !closed_) {
    accept_client();
  }
}

void AdminSocket::accept_client() {
  SocketHandle socket(accept4(file_->descriptor(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) {
    keep_clients(kMaxAdminClients - 1);
    clients_.push_back({std::move(socket), std::chrono::steady_clock::now() + kAdminClientTime});
  } else if (errno != EAGAIN) {
    std::this_thread::sleep_for(kAdminRest);
  }
}

void AdminSocket::keep_clients(size_t count) {
  for (; clients_.size() > count; clients_.pop_front()) {
    clients_.front().socket.hang_up();
  }
}

/// Drops the oldest clients, but never the newest that has a reply, however large that is.
void AdminSocket::shed_unread_replies() {
  size_t bytes = 0;
  size_t kept = 0;
  for (auto client = clients_.rbegin(); client != clients_.rend(); ++client, ++kept) {
    if (bytes > 0 && bytes + client->reply.size() > kMaxUnreadReplyBytes) {
      break;
    }
    bytes += client->reply.size();
  }
  keep_clients(kept);
}

bool AdminSocket::read_request(Client& client) {
  std::array<char, kMaxAdminRequestBytes> bytes{};
  const ssize_t count = recv(client.socket.get(), bytes.data(), bytes.size(), 0);
  if (count < 0) {
    return errno == EAGAIN;
  }
  std::string& request = client.request;
  request.append(bytes.data(), static_cast<size_t>(count));
  const size_t end = request.find('\n');
  if (count > 0 && end == std::string::npos && request.size() < kMaxAdminRequestBytes) {
    return true;
  }
  if (request.empty()) {
    return false;
  }
  const std::string_view line = std::string_view(request).substr(0, end);
  const TimePoint began = std::chrono::steady_clock::now();
  client.reply = answer(line.size() < kMaxAdminRequestBytes ? trimmed(line) : "");
  // Making a long reply on a busy machine is no client's fault.
  const Duration spent = std::chrono::steady_clock::now() - began;
  for (Client& waiting : clients_) {
    waiting.deadline += spent;
  }
  return write_reply(client);
}

bool AdminSocket::write_reply(Client& client) {
  const std::string_view rest = std::string_view(client.reply).substr(client.sent);
  const ssize_t count = send(client.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (count < 0) {
    return errno == EAGAIN;
  }
  client.sent += static_cast<size_t>(count);
  return client.sent < client.reply.size();
}

std::string AdminSocket::answer(std::string_view request) {
  if (request == "options") {
    return options_reply_;
  }
  const std::string_view format = request.substr(0, request.find(' '));
  const std::string_view argument = trimmed(request.substr(format.size()));
  const std::optional<uint64_t> connections =
      argument.empty() ? MonitoringOptions().max_connections : read_integer(argument);
  if ((format != "json" && format != "prometheus") || !connections) {
    return "error: send one line: options, or json or prometheus with an optional number of "
           "connections\n";
  }
  if (format == "prometheus" && *connections > kMaxPrometheusConnections) {
    return fmt::format("error: a Prometheus page lists at most {} connections; JSON has no limit\n",
                       kMaxPrometheusConnections);
  }
  Snapshot snapshot = take_snapshot(messenger_, file_->number(), {*connections});
  snapshot.unresponsive = probe_workers();
  return format == "json" ? json_text({&snapshot, 1}) : prometheus_text({&snapshot, 1}) + "# EOF\n";
}

/// It does not wait for the answers: the next request finds out.
std::vector<Duration> AdminSocket::probe_workers() {
  const TimePoint now = std::chrono::steady_clock::now();
  std::vector<Duration> unresponsive;
  for (Probe& probe : probes_) {
    if (!probe.pending->exchange(true)) {
      probe.posted = now;
      probe.worker->post([pending = probe.pending] { *pending = false; });
    }
    unresponsive.push_back(now - probe.posted);
  }
  return unresponsive;
}

}  // namespace msgr::monitoring
