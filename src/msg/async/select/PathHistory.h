#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "msg/Address.h"
#include "msg/Error.h"
#include "msg/Log.h"
#include "msg/Time.h"

namespace msgr::selection {

/// The peers for which `async+auto` avoids one candidate at present, and why. Thread-safe.
class PathHistory {
 public:
  /// `consequence`, such as "using TCP", begins each line of the log.
  PathHistory(Duration interval, Logger log, std::string consequence)
      : interval_(interval), log_(std::move(log)), consequence_(std::move(consequence)) {}

  struct Detour {
    std::string reason;
    TimePoint until;
  };

  /// Empty if the candidate is worth a try.
  std::optional<Detour> detour(const SocketAddress& peer, TimePoint now);

  /// A dial failed. The wait doubles a few times. It is long if the peer did not know the hello.
  void set_up_failed(const SocketAddress& peer, const Error& reason, TimePoint now);
  /// A working path died. The wait doubles each time that happens again soon, so that a session
  /// does not flap.
  void path_died(const SocketAddress& peer, const Error& reason, TimePoint now);
  void set_up_worked(const SocketAddress& peer);
  /// Candidate::check_host() failed. That is the same for every peer, so it is logged only once.
  void host_unfit(const Error& reason);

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
  const std::string consequence_;
  std::mutex mutex_;
  std::map<SocketAddress, Entry> entries_;
  bool logged_host_unfit_ = false;
};

}  // namespace msgr::selection
