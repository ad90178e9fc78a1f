#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "msg/Time.h"
#include "msg/async/dispatch/Leases.h"
#include "msg/async/dispatch/WaitLine.h"

namespace msgr {

/// The bytes in a queue, against its limit. An empty queue admits any size. Thread-safe.
class ByteLimit {
 public:
  explicit ByteLimit(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  uint64_t bytes() const { return bytes_.load(); }
  bool fits(uint64_t held, uint64_t wanted) const {
    return held == 0 || held + wanted <= max_bytes_.load(std::memory_order_relaxed);
  }
  void set_limit(uint64_t max_bytes) { max_bytes_ = max_bytes; }

  /// `held` becomes what the queue held before.
  bool try_take(uint64_t wanted, uint64_t& held) {
    held = bytes_.load(std::memory_order_relaxed);
    while (fits(held, wanted)) {
      if (bytes_.compare_exchange_weak(held, held + wanted)) {
        return true;
      }
    }
    return false;
  }
  void take_regardless(uint64_t bytes) { bytes_.fetch_add(bytes); }
  void give_back(uint64_t bytes) { bytes_.fetch_sub(bytes); }

 private:
  std::atomic<uint64_t> max_bytes_;
  std::atomic<uint64_t> bytes_ = 0;
};

/// The limit on all of a messenger's send queues, and who waits for room in it. Thread-safe.
///
/// The first three quarters are given out first come, first served. Beyond that, a connection may
/// hold a sixteenth of what is still free, or one message. Full queues must never block a peer that
/// reads, so the limit can be exceeded in two ways:
/// - The floor: a few bytes that every connection may always hold.
/// - The overdraft: a further quarter, from which a connection that has a socket and an empty queue
///   may borrow for one message.
class SendBudget {
 public:
  /// A message of `cost` for a connection that holds `held`.
  struct Request {
    uint64_t held = 0;
    uint64_t cost = 0;
  };

  explicit SendBudget(uint64_t max_bytes)
      : max_bytes_(static_cast<int64_t>(std::min(max_bytes, kLargestLimit))),
        overdraft_(max_bytes / 4) {}

  /// Those who wait must then ask again.
  void set_limit(uint64_t max_bytes);

  /// Exact unless messages are being queued at that moment.
  uint64_t bytes() const;
  /// What a connection may hold whatever the others do.
  uint64_t floor_bytes() const { return max_bytes_ / kFloorsInLimit; }
  /// A connection that holds no more than this is not to blame for a shortage: when most of the
  /// budget is used, some other connection holds more.
  uint64_t harmless_bytes(size_t connections) const {
    return max_bytes_ / std::max<uint64_t>(kHarmlessShare, 2 * connections);
  }

  bool try_take(Request request) { return leases_.take({request.cost}) || take_shared(request); }
  void take_regardless(uint64_t bytes) { bytes_.fetch_add(static_cast<int64_t>(bytes)); }
  void give_back(uint64_t bytes) {
    const auto amount = static_cast<int64_t>(leases_.give_back({bytes}).bytes);
    if (amount != 0 && bytes_.fetch_sub(amount) - amount <= first_fits_at_.load()) {
      wake_first();
    }
  }

  // An overdrawn message counts both in bytes() and in the overdraft. While others wait for the
  // overdraft, only a caller that has_overdraft_room() has let through (`has_turn`) may borrow.
  bool try_overdraw(uint64_t cost, bool has_turn);
  void repay(uint64_t bytes);

  // If there is no room, `waiter` is woken when there is. Only one waiter is woken at a time. After
  // it has had its chance to use the room, it must call pass_on(), which wakes the next.
  bool has_room(Request request, const std::weak_ptr<RoomWaiter>& waiter);
  bool has_overdraft_room(uint64_t cost, const std::weak_ptr<RoomWaiter>& waiter);
  void leave_overdraft_line(const std::weak_ptr<RoomWaiter>& waiter);
  void withdraw(const std::weak_ptr<RoomWaiter>& waiter);
  void pass_on();

  /// The number of waiters that have a socket, and so could send at once if they had room.
  int connected_waiters() const { return connected_waiters_.load(); }
  void add_connected_waiters(int change) { connected_waiters_ += change; }

  /// When a connection whose peer reads last had to wait for room, or found no memory.
  TimePoint last_shortage() const { return last_shortage_.load(std::memory_order_relaxed); }
  void note_shortage(TimePoint now) { last_shortage_.store(now, std::memory_order_relaxed); }

 private:
  static constexpr uint64_t kLargestLimit = uint64_t{1} << 56U;  // Keeps the sums in range.
  static constexpr int64_t kFloorsInLimit = 16384;
  static constexpr uint64_t kHarmlessShare = 256;

  int64_t open_bytes() const {
    const int64_t limit = max_bytes_;
    return limit - limit / 4;
  }
  bool take_shared(Request request);
  void recall_leases();
  /// The highest bytes() at which the request still fits.
  int64_t most_used(Request request) const;
  void wake_first();
  void on_line_changed();

  std::atomic<int64_t> max_bytes_;
  Leases leases_;                            // Open only while nobody is in `line_`.
  std::atomic<int64_t> bytes_ = 0;           // Includes the leases' unused room.
  std::atomic<int64_t> first_fits_at_ = -1;  // most_used() of the first in line.
  std::atomic<TimePoint> last_shortage_ = TimePoint::min();
  std::atomic<int> connected_waiters_ = 0;

  mutable std::mutex mutex_;
  WaitLine line_;  // Ranked by -most_used(), so the first is the first to fit.
  ByteLimit overdraft_;
  WaitLine overdraft_line_;
};

}  // namespace msgr
