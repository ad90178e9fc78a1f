#include "msg/async/admin/MetricsPage.h"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "msg/async/admin/MetricsHttp.h"
#include "msg/async/admin/RequestServer.h"
#include "msg/async/admin/WorkerProbes.h"
#include "msg/async/loop/AsyncWorkerPool.h"
#include "msg/internal/Text.h"
#include "msg/os/SystemError.h"
#include "msg/stats/Snapshot.h"

namespace msgr::monitoring {
namespace {

/// Prometheus itself gives up after as long, by default.
constexpr std::chrono::seconds kScrapeTime{10};

Result<SocketAddress> parse_metrics_address(std::string_view text) {
  Result<SocketAddress> address = SocketAddress::parse(text);
  // A port that was left out reads as 0 too.
  if (address && (address->port() != 0 ||
                  trimmed(text).ends_with(address->family() == AF_INET ? ":0" : "]:0"))) {
    return address;
  }
  return Error(Errc::invalid_argument,
               fmt::format("ms_metrics_address cannot be '{}'; it must be an IP address and a "
                           "port, such as 127.0.0.1:9283 or [::]:9283",
                           printable(text)));
}

Result<SocketHandle> listen_for_scrapes(const SocketAddress& address) {
  constexpr int kBacklog = 128;
  SocketHandle listener(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (listener && listener.set_option(SOL_SOCKET, SO_REUSEADDR, 1) &&
      bind(listener.get(), address.native(), address.native_length()) == 0 &&
      listen(listener.get(), kBacklog) == 0) {
    return listener;
  }
  const int number = errno;
  const Error error = explain_errno(
      number, fmt::format("cannot serve metrics on {} (ms_metrics_address)", address.to_string()));
  return number != EADDRINUSE
             ? error
             : Error(error.code(),
                     error.message() + "; messengers can share it only if they share a WorkerPool");
}

}  // namespace

struct MetricsPage::Member {
  Member(const Messenger& shown, const AsyncWorkerPool& pool)
      : messenger(&shown), probes(pool.workers()) {}

  std::mutex mutex;  // Held while the messenger is read.
  const Messenger* messenger;
  WorkerProbes probes;
};

class MetricsPage::Server {
 public:
  explicit Server(SocketHandle listener)
      : listener_(std::move(listener)),
        requests_(listener_.get(), kScrapeTime, [this](const RequestServer::Request& request) {
          return answer_scrape(request.bytes, [this](size_t count) { return page(count); });
        }) {}

  Error start() { return requests_.start("msgr-metrics"); }
  const SocketAddress& address() const { return address_; }

  void add(const std::shared_ptr<Member>& member, size_t number) {
    const std::lock_guard lock(mutex_);
    while (!members_.try_emplace(number, member).second) {
      ++number;
    }
  }

  /// Returns true if that was the last, and the server has closed.
  bool remove(const std::shared_ptr<Member>& member) {
    const std::lock_guard lock(mutex_);
    std::erase_if(members_, [&](const auto& entry) { return entry.second == member; });
    if (members_.empty()) {
      requests_.close();
    }
    return members_.empty();
  }

 private:
  std::string page(size_t connections) {
    std::unique_lock lock(mutex_);
    const auto members = members_;
    lock.unlock();
    std::vector<Snapshot> snapshots;
    for (const auto& [number, member] : members) {
      const std::lock_guard reading(member->mutex);
      if (member->messenger != nullptr) {
        snapshots.push_back(take_snapshot(*member->messenger, number, {connections}));
        snapshots.back().unresponsive = member->probes.probe();
      }
    }
    return prometheus_text(snapshots);
  }

  const SocketHandle listener_;
  const SocketAddress address_ = listener_.local_address();
  std::mutex mutex_;
  std::map<size_t, std::shared_ptr<Member>> members_;
  RequestServer requests_;  // Last, as its thread uses the rest.
};

/// A pool's servers that have members, by the address that was asked for.
struct MetricsPage::Servers {
  std::mutex mutex;
  std::map<SocketAddress, std::shared_ptr<Server>> open;
};

Result<std::unique_ptr<MetricsPage>> MetricsPage::join(std::string_view address,
                                                       const Messenger& messenger,
                                                       AsyncWorkerPool& pool, size_t number) {
  const Result<SocketAddress> wanted = parse_metrics_address(address);
  if (!wanted) {
    return wanted.error();
  }
  std::unique_ptr<MetricsPage> page(new MetricsPage);
  page->servers_ = pool.metrics_servers<Servers>();
  page->member_ = std::make_shared<Member>(messenger, pool);
  const std::lock_guard lock(page->servers_->mutex);
  auto& open = page->servers_->open;
  if (!open.contains(*wanted)) {
    Result<SocketHandle> listener = listen_for_scrapes(*wanted);
    if (!listener) {
      return listener.error();
    }
    auto server = std::make_shared<Server>(*std::move(listener));
    if (Error error = server->start()) {
      return error;
    }
    open[*wanted] = std::move(server);
  }
  page->server_ = open[*wanted];
  page->server_->add(page->member_, number);
  return page;
}

MetricsPage::~MetricsPage() {
  if (server_) {
    leave();
    const std::lock_guard lock(member_->mutex);
    member_->messenger = nullptr;
  }
}

SocketAddress MetricsPage::address() const { return server_->address(); }

void MetricsPage::leave() {
  const std::lock_guard lock(servers_->mutex);
  if (server_->remove(member_)) {
    std::erase_if(servers_->open, [this](const auto& entry) { return entry.second == server_; });
  }
}

}  // namespace msgr::monitoring
