#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace msgr {

/// A connection that waits for room in a throttle, the dispatch queue or the send budget.
class RoomWaiter {
 public:
  virtual ~RoomWaiter() = default;
  /// Any thread, with no lock held: there may be room now, so try again soon.
  virtual void wake() = 0;
};

/// The waiters for one limit: lowest rank first, and in order of arrival within a rank. No
/// operation takes linear time. The owner does the locking.
class WaitLine {
 public:
  struct Place {
    std::weak_ptr<RoomWaiter> waiter;
    uint64_t bytes = 0;
    int64_t rank = 0;
  };

  bool empty() const { return places_.empty(); }
  const Place& first() const { return places_.begin()->second; }
  bool is_first(const std::weak_ptr<RoomWaiter>& waiter) const {
    return !first().waiter.owner_before(waiter) && !waiter.owner_before(first().waiter);
  }

  /// Releases the owner's `lock`, and then wakes the first waiter.
  void wake_first(std::unique_lock<std::mutex>& lock) const {
    const std::shared_ptr<RoomWaiter> waiter = first().waiter.lock();
    lock.unlock();
    if (waiter) {
      waiter->wake();
    }
  }

  /// A waiter that is in line already keeps its place, with its new `bytes`.
  void join(const Place& place) {
    if (const auto found = keys_.find(place.waiter); found != keys_.end()) {
      places_.at(found->second).bytes = place.bytes;
    } else {
      const Key key{place.rank, ++last_ticket_};
      // Both nodes are made first, so that running out of memory leaves the line whole.
      Places added{{key, place}};
      keys_.emplace(place.waiter, key);
      places_.merge(added);
    }
  }

  /// Returns the waiter's `bytes`, if it was in line.
  std::optional<uint64_t> leave(const std::weak_ptr<RoomWaiter>& waiter) {
    const auto found = keys_.find(waiter);
    if (found == keys_.end()) {
      return std::nullopt;
    }
    return places_.extract(keys_.extract(found).mapped()).mapped().bytes;
  }

  /// Allocates nothing. Nobody may join() `other`, or the tickets would clash.
  void move_first_to(WaitLine& other) {
    other.keys_.insert(keys_.extract(first().waiter));
    other.places_.insert(places_.extract(places_.begin()));
  }

 private:
  using Key = std::pair<int64_t, uint64_t>;  // The rank, and a ticket.
  using Places = std::map<Key, Place>;

  Places places_;
  std::map<std::weak_ptr<RoomWaiter>, Key, std::owner_less<>> keys_;
  uint64_t last_ticket_ = 0;
};

}  // namespace msgr
