#include "msg/async/select/PathHistory.h"

#include <algorithm>
#include <utility>

namespace msgr::selection {
namespace {

constexpr size_t kMaxRememberedPeers = 4096;

// In retry intervals.
constexpr int kUnknownHelloWait = 300;
constexpr int kStablePath = 600;
constexpr unsigned kMaxFailureDoublings = 3;
constexpr unsigned kMaxDeathDoublings = 8;

}  // namespace

std::optional<PathHistory::Detour> PathHistory::detour(const SocketAddress& peer, TimePoint now) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(peer);
  if (found == entries_.end() || now >= found->second.detour.until) {
    return std::nullopt;
  }
  return found->second.detour;
}

PathHistory::Entry& PathHistory::entry_for(const SocketAddress& peer) {
  if (entries_.size() >= kMaxRememberedPeers && !entries_.contains(peer)) {
    entries_.erase(std::ranges::min_element(
        entries_, {}, [](const auto& entry) { return entry.second.detour.until; }));
  }
  return entries_[peer];
}

void PathHistory::avoid(const SocketAddress& peer, Entry& entry, const Error& reason,
                        TimePoint until) {
  entry.detour = {reason.message(), std::max(until, entry.detour.until)};
  if (!std::exchange(entry.logged, true)) {
    log_.write(LogLevel::warning,
               consequence_ + " for " + peer.to_string() + ": " + reason.message());
  }
}

void PathHistory::set_up_failed(const SocketAddress& peer, const Error& reason, TimePoint now) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entry_for(peer);
  const int wait = reason.code() == Errc::stack_mismatch ? kUnknownHelloWait : 1 << entry.failures;
  entry.failures = std::min(entry.failures + 1, kMaxFailureDoublings);
  avoid(peer, entry, reason, now + interval_ * wait);
}

void PathHistory::path_died(const SocketAddress& peer, const Error& reason, TimePoint now) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entry_for(peer);
  if (now - entry.last_death > interval_ * kStablePath) {
    entry.deaths = 0;
  }
  // Connections that die together count once.
  if (now >= entry.detour.until) {
    entry.deaths = std::min(entry.deaths + 1, kMaxDeathDoublings);
  }
  entry.last_death = now;
  avoid(peer, entry, reason, now + interval_ * (1 << entry.deaths));
}

void PathHistory::host_unfit(const Error& reason) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(logged_host_unfit_, true)) {
    log_.write(LogLevel::warning, consequence_ + ": " + reason.message());
  }
}

void PathHistory::set_up_worked(const SocketAddress& peer) {
  const std::lock_guard lock(mutex_);
  if (const auto found = entries_.find(peer); found != entries_.end()) {
    found->second.failures = 0;
    found->second.logged = false;
  }
}

}  // namespace msgr::selection
