#pragma once

#include <fmt/core.h>

#include <mutex>

#include "msg/Connection.h"
#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// All that a connection's worker shares with other threads, besides its queues. Thread-safe,
/// except that only the worker counts. A message's path reads atomics, and never takes the mutex.
class Status {
 public:
  Status(uint64_t id, ConnectionInfo info, WorkerSlot& slot, const Logger& log)
      : id_(id), log_(log), slot_(&slot), session_(id), info_(std::move(info)) {}

  /// Once, before other threads know of the connection.
  void set_connection(const auto& connection) {
    handle_ = connection;
    waiter_ = connection;
  }
  ConnectionRef handle() const { return handle_.lock(); }
  /// The connection, as it joins a line to wait for room.
  const std::weak_ptr<RoomWaiter>& waiter() const { return waiter_; }
  uint64_t id() const { return id_; }
  /// Writes a line with the peer's name and address in front.
  void log(LogLevel level, std::string_view text) const;
  bool debugging() const { return log_.enabled(LogLevel::debug); }
  template <typename... Arguments>
  void debug(fmt::format_string<Arguments...> format, Arguments&&... arguments) const {
    if (debugging()) {
      log(LogLevel::debug, fmt::format(format, std::forward<Arguments>(arguments)...));
    }
  }
  /// Only with ms_log_messages, and never its contents.
  void log_message(const char* verb, const Message& message) const {
    if (slot().logs_messages) [[unlikely]] {
      describe_message(verb, message);
    }
  }

  ConnectionState state() const { return state_; }
  /// Does nothing once closed, since another thread may close it at any moment.
  void set_state(ConnectionState state);
  /// Closes for good. The first reason stays.
  void set_closed(const Error& reason);
  /// A peer that has left in good order is not counted.
  void note_fault(const Error& reason);
  Error last_error() const { return copy_locked(last_error_); }
  /// The answer to a call that comes once the connection is closing or closed.
  Error refusal() const;

  ConnectionInfo info() const { return copy_locked(info_); }
  EntityType peer_type() const { return copy_locked(info_.peer_name.type); }
  void set_info(ConnectionInfo info);
  Policy policy() const { return copy_locked(policy_); }
  void set_policy(const Policy& policy);
  void set_throttles(const Policy& limits);
  void set_peer_leaving(bool leaving);
  SessionId session() const { return session_.load(std::memory_order_relaxed); }
  void set_session(SessionId session) { session_ = session; }

  // Counts and latencies go to the connection's totals and to its worker's.
  void count(Counter counter, uint64_t amount) {
    counters_.add(counter, amount);
    slot().counters.add(counter, amount);
  }
  void count_received(uint64_t bytes, uint64_t copied_bytes) {
    const auto add_to = [=](SharedCounters& counters) {
      counters.add(&Counters::messages_received, 1);
      counters.add(&Counters::bytes_received, bytes);
      counters.add(&Counters::copied_bytes, copied_bytes);
    };
    add_to(counters_);
    add_to(slot().counters);
  }
  void record(Latency latency, Duration duration);
  TimePoint now() const { return slot().worker->now(); }
  WorkerSlot& slot() const { return *slot_.load(std::memory_order_relaxed); }
  void set_slot(WorkerSlot& slot) { slot_ = &slot; }
  /// With the fields that are kept here.
  ConnectionStats stats() const;

  std::shared_ptr<void> user_state() const { return copy_locked(user_state_); }
  /// Does nothing after the last event, when nobody would let go of it.
  void set_user_state(std::shared_ptr<void> state);
  /// Takes `task` for end_last_event() to run. Returns false, and leaves it, if that is over.
  bool run_after_last_event(Task& task);
  /// On the dispatch thread: runs those tasks, and lets go of the user's state.
  void end_last_event();

  // What the application has asked for, from any thread.
  std::atomic<bool> refusing_sends = false;
  std::atomic<bool> marked_down = false;
  std::atomic<bool> disposable = false;
  std::atomic<bool> keepalive_wanted = false;
  // What the socket has shown.
  std::atomic<bool> send_stalled = false;
  std::atomic<TimePoint> last_keepalive_ack{};

 private:
  [[gnu::cold, gnu::noinline]] void describe_message(const char* verb,
                                                     const Message& message) const;
  template <typename Field>
  Field copy_locked(const Field& field) const {
    const std::lock_guard lock(mutex_);
    return field;
  }

  const uint64_t id_;
  const Logger& log_;
  std::weak_ptr<Connection> handle_;
  std::weak_ptr<RoomWaiter> waiter_;
  std::atomic<WorkerSlot*> slot_;
  std::atomic<SessionId> session_;
  std::atomic<ConnectionState> state_ = ConnectionState::connecting;  // Set under the mutex.
  SharedCounters counters_;
  SharedLatencies latencies_;

  mutable std::mutex mutex_;
  ConnectionInfo info_;
  Policy policy_;
  Error last_error_;
  std::shared_ptr<void> user_state_;
  std::vector<Task> after_last_event_;
  bool last_event_over_ = false;
};

}  // namespace msgr
