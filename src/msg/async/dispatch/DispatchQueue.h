#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "msg/async/Worker.h"
#include "msg/async/dispatch/WaitLine.h"
#include "msg/internal/MessageQueue.h"

namespace msgr {

/// One connection's part of the DispatchQueue, guarded by the queue's mutex. Each queued item must
/// keep the inbox alive. A message does, by holding its connection.
class Inbox {
 public:
  // Any thread.
  bool paused() const { return paused_.load(std::memory_order_relaxed); }
  uint64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  friend class DispatchQueue;

  void set_bytes(uint64_t bytes) { bytes_.store(bytes, std::memory_order_relaxed); }

  /// The inbox's messages of one priority.
  struct Level : boost::intrusive::list_base_hook<
                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    Inbox* inbox = nullptr;
    MessageQueue messages;
  };

  std::map<uint8_t, Level> levels_;
  size_t in_levels_ = 0;
  /// An event that waits for the messages in `levels_` to run, and everything queued after it.
  MessageQueue parked_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> paused_ = false;
  bool discarding_ = false;
};

/// Runs messages and events one at a time. Higher priorities go first, and connections take turns
/// within a priority. An event runs after its connection's earlier messages and before its later
/// ones. Thread-safe.
class DispatchQueue : public std::enable_shared_from_this<DispatchQueue> {
 public:
  using Deliver = Callback<void(MessagePtr)>;

  /// `max_bytes` of 0 is no limit.
  explicit DispatchQueue(uint64_t max_bytes) : max_bytes_(max_bytes) {}
  ~DispatchQueue();

  /// Runs on a thread of its own, which blocks signals. After a message, the thread looks for the
  /// next for `polling` before it sleeps.
  Error start(Deliver deliver, Duration polling = {});
  /// Runs on `worker`, with no thread.
  void start_on(std::shared_ptr<Worker> worker, Deliver deliver);

  void set_limit(uint64_t max_bytes);

  void push(Inbox& inbox, MessageQueue messages);
  /// Returns false, and leaves `event` alone, if the queue has stopped.
  bool push_event(Inbox& inbox, Task& event);

  /// A paused inbox's bytes do not count against the limit, so that it cannot block the others.
  void set_paused(Inbox& inbox, bool paused);
  /// Drops the inbox's messages, now and from now on. Its events still run.
  void discard(Inbox& inbox);

  /// Whether the queue would be under its limit with `pending_bytes` more.
  bool has_room(uint64_t pending_bytes) const {
    const uint64_t limit = max_bytes_.load(std::memory_order_relaxed);
    return limit == 0 || bytes_.load(std::memory_order_relaxed) + pending_bytes < limit;
  }
  /// Whether the queue is under its limit now. If not, `waiter` joins the line. When there is room,
  /// the first waiter is woken, and the next only after that one has called leave_line().
  bool has_room(const std::weak_ptr<RoomWaiter>& waiter);
  void leave_line(const std::weak_ptr<RoomWaiter>& waiter);

  /// Stops once it has run what it holds; at once if it never started.
  void finish();
  /// Runs `task` after everything else, where the queue runs. Returns false, and leaves `task`
  /// alone, if the queue has stopped. To such a task the queue has stopped already, so that it may
  /// destroy the queue's owner. To other threads it stops when those tasks have returned.
  bool run_at_end(Task& task);
  /// Whether only such tasks may still be running.
  bool reached_end() const;
  bool stopped() const;
  void wait_until_stopped();
  /// Returns stopped().
  bool wait_for_stop(Duration longest);
  /// Wakes the callers of wait_until_stopped() after exit() has halted the queue's thread.
  void release_waiters();
  bool on_own_thread() const;

  uint64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  uint64_t messages() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  /// The inboxes that have messages of one priority, in the order of their turns.
  using Ring = boost::intrusive::list<Inbox::Level, boost::intrusive::constant_time_size<false>>;

  void make_runnable(Inbox& inbox, MessagePtr message);
  void unpark(Inbox& inbox);
  Ring* next_ring();
  bool run_one(Lock& lock);
  void run_thread(Duration polling);
  void poll_for(Duration polling, Lock& lock);
  void run_on_worker();
  void stop(Lock& lock);
  bool has_stopped_for_caller() const;
  void add_bytes(int64_t change);
  void signal(Lock lock);
  void wake_first(Lock& lock);

  std::atomic<uint64_t> max_bytes_;
  Deliver deliver_;
  std::shared_ptr<Worker> worker_;

  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable has_stopped_;
  std::thread thread_;
  /// The thread waits, or no run is posted to the worker. Written under the mutex.
  std::atomic<bool> idle_ = false;
  bool finishing_ = false;
  bool stopped_ = false;
  std::vector<Task> last_tasks_;
  std::thread::id running_last_tasks_;

  MessageQueue events_;
  std::map<uint8_t, Ring, std::greater<>> rings_;  // next_ring() erases the empty ones.
  uint64_t picks_ = 0;
  uint8_t last_aged_priority_ = 0;
  uint64_t messages_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  WaitLine line_;
};

}  // namespace msgr
