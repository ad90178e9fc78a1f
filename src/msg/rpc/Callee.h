#pragma once

#include <set>

#include "msg/rpc/CallerClock.h"
#include "msg/rpc/Outbox.h"
#include "msg/rpc/TurnedAway.h"

namespace msgr::detail {

/// The answering end of one connection's calls: which requests may run, their cancellation, and
/// their replies. It is attached to the connection, and thread-safe.
///
/// A call is *tracked* once a cancellation could arrive for it. One that a fast handler answers on
/// the spot never is, and takes no lock here.
class Callee {
 public:
  static constexpr char kAttachmentKey{};

  Callee(Connection& connection, const std::shared_ptr<RpcShared>& shared)
      : connection_(connection),
        max_tracked_(std::max<size_t>(shared->options.max_calls_per_connection, 1)),
        outbox_(outbox_of(connection, shared)) {}

  /// `method` is null if there is no handler. `queued` is true on the dispatch thread.
  void serve(MessagePtr request, const Method<ArrivedCall>* method, bool queued);

  // For IncomingCall.
  void track(const Message& request);
  void untrack(const Message& request);
  bool is_orphan(const Message& request) const;
  bool was_cancelled(const Message& request);
  /// For a request that is tracked.
  void watch(const Message& request, TimePoint deadline, Task on_cancel);
  Outbox& outbox() { return outbox_; }
  bool has_work() const { return tracked_count_ != 0; }

  // On the worker.
  void on_cancel(const Message& cancel);
  /// The caller has restarted, or the connection has closed.
  void on_session_end();

 private:
  using Key = TurnedAway::Key;
  struct Tracked {
    bool cancelled = false;
    TimePoint deadline{};
    Task on_cancel{};
  };

  static Key key_of(const Message& message) {
    return {message.session(), wire::id_of(message.tid)};
  }
  [[gnu::cold]] void turn_away(const Message& request, wire::Verdict verdict, Error error);
  bool is_busy(const Message& request) const;
  bool admit(const Message& request, bool queued);
  void on_alarm(TimePoint time);

  // These need the mutex.
  void end_turning_away(const Key& key);
  Task take_watcher(const Key& key, Tracked& call);
  void set_alarm();
  void forget_cancelled_before(TimePoint time);
  void cancel_due(std::unique_lock<std::mutex>& lock, TimePoint time);

  Connection& connection_;
  const size_t max_tracked_;
  Outbox& outbox_;
  CallerClock clock_;
  std::atomic<bool> turning_away_ = false;  // `turned_away_` may have entries.
  std::atomic<size_t> tracked_count_ = 0;   // Exact even if a peer uses one id twice.

  std::mutex mutex_;
  std::map<Key, Tracked> tracked_;
  std::set<std::pair<TimePoint, Key>> watched_;
  // Their requests may still be in the dispatch queue. With the time of each cancellation.
  std::map<Key, TimePoint> cancelled_early_;
  TimePoint next_sweep_ = TimePoint::min();
  TurnedAway turned_away_;
  Alarm alarm_;
};

}  // namespace msgr::detail
