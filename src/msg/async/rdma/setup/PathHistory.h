#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "msg/Address.h"
#include "msg/Log.h"
#include "msg/Time.h"

namespace msgr::rdma {

/// Which peers `async+auto` dials over TCP for now, and why. Thread-safe.
class PathHistory {
 public:
  PathHistory(Duration interval, Logger log) : interval_(interval), log_(std::move(log)) {}

  struct Detour {
    std::string reason;
    TimePoint until;
  };

  /// Empty if RDMA is worth a try.
  std::optional<Detour> detour(const SocketAddress& peer, TimePoint now);

  /// An attempt failed. The wait doubles a few times, and is long for a peer that speaks only TCP.
  void set_up_failed(const SocketAddress& peer, const Error& reason, TimePoint now);
  /// A working path died. The wait doubles each time that happens again soon, so that a session
  /// does not flap.
  void path_died(const SocketAddress& peer, const Error& reason, TimePoint now);
  void set_up_worked(const SocketAddress& peer);
  /// The reason is the same for every peer, so it is logged only once.
  void note_no_device(const Error& reason);

 private:
  struct Entry {
    Detour detour{};
    unsigned failures = 0;
    unsigned deaths = 0;
    TimePoint last_death{};
    bool logged = false;
  };

  Entry& entry_for(const SocketAddress& peer);
  void avoid(const SocketAddress& peer, Entry& entry, const Error& reason, TimePoint until);

  const Duration interval_;
  const Logger log_;
  std::mutex mutex_;
  std::map<SocketAddress, Entry> entries_;
  bool logged_no_device_ = false;
};

}  // namespace msgr::rdma
