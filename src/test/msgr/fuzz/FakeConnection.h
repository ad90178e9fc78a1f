#pragma once

#include <deque>
#include <map>

#include "msg/Dispatcher.h"

namespace msgr::fuzz {

/// A connection with no messenger behind it. Its user is the worker, the clock and the peer, and it
/// tells `dispatcher` what Dispatcher.h promises.
class FakeConnection final : public Connection,
                             public std::enable_shared_from_this<FakeConnection> {
 public:
  explicit FakeConnection(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  /// Aborts if the tasks never stop posting more.
  void run_tasks();
  void advance(Duration span);
  void receive(MessagePtr message);
  /// The oldest message in the send queue, which has room for only a few; null if there is none.
  MessagePtr take_sent();
  void restart_peer();
  void close();

  SendResult send_message(MessagePtr message, SendOptions options) override;
  void withdraw(uint64_t tag) override;
  void close_after_flush(Completion done) override;
  ConnectionRef dial_again() override { return shared_from_this(); }
  bool post(Task task) override;
  bool post_after(Duration delay, Task task) override;
  TimePoint now() const override { return now_; }
  ConnectionState state() const override { return state_; }
  SessionId session() const override { return session_; }
  ConnectionInfo info() const override;
  Error last_error() const override;

  // Calls and streams have no use for these.
  void send_keepalive() override {}
  TimePoint last_keepalive_ack() const override { return {}; }
  void mark_down(Task /*done*/) override {}
  void mark_disposable() override {}
  void pause_delivery() override {}
  void resume_delivery() override {}
  void expose(Buffer /*memory*/, Access /*access*/,
              Callback<void(Result<Exposure>)> /*done*/) override {}
  void put(const RemoteKey& /*key*/, uint64_t /*offset*/, BufferList /*source*/,
           Completion /*done*/) override {}
  void get(const RemoteKey& /*key*/, uint64_t /*offset*/, BufferList /*destination*/,
           Completion /*done*/) override {}
  void set_user_state(std::shared_ptr<void> /*state*/) override {}
  ConnectionStats stats() const override { return {}; }
  void log(LogLevel /*level*/, std::string_view /*text*/) const override {}

 private:
  struct Queued {
    MessagePtr message;
    uint64_t tag;
    Callback<void(Outcome)> on_outcome;
  };

  std::shared_ptr<void> untyped_user_state() const override { return nullptr; }
  /// With a `tag`, only the messages that have it.
  void discard(std::optional<uint64_t> tag);
  void report_room();
  void report(Callback<void(Outcome)> on_outcome, Outcome outcome);

  Dispatcher& dispatcher_;
  TimePoint now_{std::chrono::hours(1)};
  ConnectionState state_ = ConnectionState::ready;
  SessionId session_ = 1;
  std::deque<Task> tasks_;
  std::multimap<TimePoint, Task> timed_tasks_;
  std::deque<Queued> queue_;
  bool owes_room_ = false;
};

}  // namespace msgr::fuzz
