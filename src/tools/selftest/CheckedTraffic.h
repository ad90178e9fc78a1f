#pragma once

#include <atomic>
#include <optional>
#include <vector>

#include "tools/common/Client.h"
#include "tools/selftest/Steps.h"

namespace msgr::tool {

/// What the steps send, and compare with.
struct StepMemory {
  /// Each transfer starts at another offset below this, so that stale bytes never pass for new.
  static constexpr size_t kSpareBytes = 64 << 10;

  /// The same noise, kSpareBytes longer than any payload.
  Buffer registered{};
  Buffer ordinary{};
  /// The server's region has a slot of this size for each transfer in flight.
  size_t slot_bytes = 0;
  std::optional<RemoteKey> region{};
  Buffer region_noise{};  ///< What the region held at first.
  Buffer destination{};   ///< For gets, with slots like the region's.
};

/// Runs a step on one connection, and compares every byte that comes back. It lives on the
/// connection's worker, and reports a failure to the client.
class CheckedTraffic {
 public:
  struct Totals {
    uint64_t completed = 0;
    uint64_t bytes = 0;
    std::vector<Duration> round_trips{};
  };

  /// No transfer begins after `until`, but for those that Step::sizes promises. `first` numbers the
  /// first transfer. It must live until it has finished or the client has stopped.
  CheckedTraffic(Client& client, ConnectionRef connection, const Step& step,
                 const StepMemory& memory, uint64_t first, TimePoint until);

  /// Begins as many transfers as it may.
  void advance();
  void on_reply(const Message& reply);

  /// For any thread.
  uint64_t completed() const { return completed_; }
  bool finished() const { return finished_; }
  /// Once it has finished, or the client has stopped.
  Totals& totals() { return totals_; }

 private:
  struct Transfer {
    uint64_t number = 0;
    Buffer expected{};
    TimePoint began_at{};
  };

  bool wants_more() const;
  Buffer bytes_of(uint64_t number) const;
  Buffer destination_of(size_t slot) const;
  Error begin(size_t slot);
  void on_transferred(size_t slot);
  void check(size_t slot, const BufferList& found);
  void give_up(const Error& error);

  Client& client_;
  const ConnectionRef connection_;
  const Step& step_;
  const StepMemory& memory_;
  const uint64_t first_;
  const TimePoint until_;
  std::vector<std::optional<Transfer>> slots_;
  uint64_t begun_ = 0;
  bool given_up_ = false;
  Totals totals_;
  std::atomic<uint64_t> completed_ = 0;
  std::atomic<bool> finished_ = false;
};

}  // namespace msgr::tool
