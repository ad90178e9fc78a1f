#pragma once

#include <atomic>
#include <boost/intrusive/list.hpp>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "msg/async/Worker.h"
#include "msg/async/dispatch/WaitLine.h"
#include "msg/internal/MessageQueue.h"

namespace msgr {

/// One connection's share of the DispatchQueue, under the queue's mutex. Whatever is queued in it
/// must keep it alive, as a message does through its connection.
class Inbox {
 public:
  // Any thread.
  bool paused() const { return paused_.load(std::memory_order_relaxed); }
  uint64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  friend class DispatchQueue;

  void set_bytes(uint64_t bytes) { bytes_.store(bytes, std::memory_order_relaxed); }

  struct Lane : boost::intrusive::list_base_hook<
                    boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
    Inbox* inbox = nullptr;
    MessageQueue messages;
  };

  std::map<uint8_t, Lane> lanes_;  // By priority.
  size_t in_lanes_ = 0;
  /// An event that must wait for the lanes to empty, and all that came after it.
  MessageQueue parked_;
  std::atomic<uint64_t> bytes_ = 0;
  std::atomic<bool> paused_ = false;
  bool discarding_ = false;
};

/// Runs messages and events one at a time: higher priorities first, connections in turn within a
/// priority, and each event in its place among its connection's messages. Thread-safe.
class DispatchQueue : public std::enable_shared_from_this<DispatchQueue> {
 public:
  using Deliver = Callback<void(MessagePtr)>;

  /// `max_bytes` of 0 is no limit.
  explicit DispatchQueue(uint64_t max_bytes) : max_bytes_(max_bytes) {}

  /// Runs on a thread of its own, which blocks signals.
  Error start(Deliver deliver);
  /// Runs on `worker`, with no thread.
  void start_on(std::shared_ptr<Worker> worker, Deliver deliver);

  void push(Inbox& inbox, MessageQueue messages);
  /// Returns false, and leaves `event` alone, if the queue has stopped.
  bool push_event(Inbox& inbox, Task& event);

  /// What a paused inbox holds does not count against the limit, or it would stop the others.
  void set_paused(Inbox& inbox, bool paused);
  /// Drops the inbox's messages, now and from now on. Its events still run.
  void discard(Inbox& inbox);

  /// Whether the queue would be under its limit with `pending_bytes` more.
  bool has_room(uint64_t pending_bytes) const {
    return max_bytes_ == 0 || bytes_.load(std::memory_order_relaxed) + pending_bytes < max_bytes_;
  }
  /// The same for now; if there is no room, `waiter` joins the line. Only the first in line is
  /// woken when there is room, and the next once it has called leave_line().
  bool has_room(const std::weak_ptr<RoomWaiter>& waiter);
  void leave_line(const std::weak_ptr<RoomWaiter>& waiter);

  /// Stops once it has run what it holds; at once if it never started.
  void finish();
  bool stopped() const;
  void wait_until_stopped();
  /// After exit() has halted the queue's thread: ends the waits that ExitHalt forbids.
  void release_waiters();
  bool on_own_thread() const;

  uint64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  uint64_t messages() const;

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Ring = boost::intrusive::list<Inbox::Lane, boost::intrusive::constant_time_size<false>>;

  void file(Inbox& inbox, MessagePtr message);
  void unpark(Inbox& inbox);
  Ring* next_ring();
  bool run_one(Lock& lock);
  void run_thread();
  void run_on_worker();
  void add_bytes(int64_t change);
  void signal(Lock lock);
  void wake_first(Lock& lock);

  const uint64_t max_bytes_;
  Deliver deliver_;
  std::shared_ptr<Worker> worker_;

  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable has_stopped_;
  std::thread thread_;
  std::thread::id thread_id_;
  bool idle_ = false;  // The thread sleeps, or no run is posted to the worker.
  bool finishing_ = false;
  bool stopped_ = false;

  MessageQueue events_;
  std::map<uint8_t, Ring, std::greater<>> rings_;  // An empty one goes when a pick passes it.
  uint64_t picks_ = 0;
  uint8_t last_aged_level_ = 0;
  uint64_t messages_ = 0;
  std::atomic<uint64_t> bytes_ = 0;
  WaitLine line_;
};

}  // namespace msgr
