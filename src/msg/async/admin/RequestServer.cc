#include "msg/async/admin/RequestServer.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <vector>

#include "msg/os/QuietThread.h"

namespace msgr::monitoring {
namespace {

constexpr size_t kMaxClients = 32;
constexpr size_t kMaxUnreadReplyBytes = size_t{32} << 20U;
/// The pause after running out of descriptors or memory.
constexpr std::chrono::milliseconds kServerRest{50};

}  // namespace

Error RequestServer::start(const char* thread_name) {
  Result<std::thread> thread = start_quiet_thread(thread_name, [this] { run(); });
  if (!thread) {
    return thread.error();
  }
  thread_ = *std::move(thread);
  return {};
}

RequestServer::~RequestServer() {
  close();
  if (thread_.joinable()) {
    thread_.join();
  }
}

void RequestServer::close() {
  closed_ = true;
  // This ends the thread's poll(), and frees a port even if a forked child has the descriptor.
  ::shutdown(listener_, SHUT_RDWR);
}

void RequestServer::run() {
  while (!closed_) {
    try {
      turn();
    } catch (const std::bad_alloc&) {
      keep_clients(0);
      std::this_thread::sleep_for(kServerRest);
    }
  }
  keep_clients(0);
}

void RequestServer::turn() {
  using std::chrono::milliseconds;
  using std::chrono::steady_clock;
  std::vector<pollfd> events = {{listener_, POLLIN, 0}};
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
    std::this_thread::sleep_for(kServerRest);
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

void RequestServer::accept_client() {
  SocketHandle socket(accept4(listener_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) {
    keep_clients(kMaxClients - 1);
    clients_.push_back({std::move(socket), std::chrono::steady_clock::now() + client_time_});
  } else if (errno != EAGAIN) {
    std::this_thread::sleep_for(kServerRest);
  }
}

void RequestServer::keep_clients(size_t count) {
  for (; clients_.size() > count; clients_.pop_front()) {
    clients_.front().socket.hang_up();
  }
}

/// Drops the oldest clients, but never the newest that has a reply, however large that is.
void RequestServer::shed_unread_replies() {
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

bool RequestServer::read_request(Client& client) {
  std::array<char, 4096> bytes{};
  const ssize_t count = recv(client.socket.get(), bytes.data(), bytes.size(), 0);
  if (count < 0) {
    return errno == EAGAIN;
  }
  client.request.append(bytes.data(), static_cast<size_t>(count));
  if (client.request.empty()) {
    return false;
  }
  const TimePoint began = std::chrono::steady_clock::now();
  client.reply = answer_({client.request, count == 0, client.socket});
  if (client.reply.empty()) {
    return count > 0 && client.socket;
  }
  // Making a long reply on a busy machine is no client's fault.
  const Duration spent = std::chrono::steady_clock::now() - began;
  for (Client& waiting : clients_) {
    waiting.deadline += spent;
  }
  return write_reply(client);
}

bool RequestServer::write_reply(Client& client) {
  const std::string_view rest = std::string_view(client.reply).substr(client.sent);
  const ssize_t count = send(client.socket.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
  if (count < 0) {
    return errno == EAGAIN;
  }
  client.sent += static_cast<size_t>(count);
  return client.sent < client.reply.size();
}

}  // namespace msgr::monitoring
