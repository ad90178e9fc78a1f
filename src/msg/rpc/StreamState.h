#pragma once

#include <functional>

#include "msg/rpc/Alarm.h"
#include "msg/rpc/Outbox.h"
#include "msg/rpc/RpcShared.h"
#include "msg/rpc/StreamWindow.h"

namespace msgr::detail {

/// One end of a stream. The application's calls become tasks on the connection's worker, so all
/// happens in order there. The mutex is for when the messenger has stopped, and they run in their
/// callers.
class StreamState final : public StreamEnd, public std::enable_shared_from_this<StreamState> {
 public:
  /// It must live as long as the connection.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual Outbox& outbox() = 0;
    virtual WindowBudget& window_budget() = 0;
    /// The stream expects no more messages. On the worker.
    virtual void on_finished(uint64_t tid) = 0;

    /// Those with chunks in the send queue. For the worker.
    size_t streams_in_queue = 0;
  };

  /// For the end that opens it with the message `open`.
  StreamState(Owner& owner, ConnectionRef connection, MessagePtr open,
              const StreamOptions& options);
  /// For the end that has received `open`.
  StreamState(Owner& owner, const Message& open, const StreamOptions& options);

  void read(Callback<void(Result<BufferList>)> done) override;
  void write(BufferList data, Callback<void(Error)> done) override;
  void close(Callback<void(Error)> done) override;
  void abort(Error reason) override;
  void set_window(uint64_t bytes) override;
  void drop() override;
  const ConnectionRef& connection() const override { return connection_; }

  /// That of the peer's messages for this stream.
  uint64_t incoming_tid() const {
    return wire::make_tid(opened_here_ ? wire::kFromAcceptor : wire::kFromOpener, id_);
  }

  /// In place of all the events below, before the application has the stream.
  void never_open(Error reason) {
    failure_ = std::move(reason);
    finished_ = true;
  }

  // On the worker.
  void on_message(Message& message);
  /// The connection may have become ready, or have room again.
  void resume_grant();
  void resume();
  /// A stream that has sent nothing yet goes on in the new session.
  void on_peer_restart();
  void on_close(const Error& reason);

 private:
  struct Write {
    BufferList rest;
    Callback<void(Error)> done;
  };

  /// Makes `change`, does all that has become possible, and then calls the application.
  void update(const std::function<void()>& change);
  void update_later(Task change);

  // These need the mutex.
  void take(Message& message);
  void complete_operations();
  void send_open();
  void send_writes();
  bool try_to_send(MessagePtr& message, Callback<void(Outcome)> on_outcome = {});
  bool has_turn_for(uint64_t bytes) const;
  bool send_chunk(BufferList data);
  void on_chunk_left(uint64_t cost);
  void set_queued_bytes(uint64_t bytes);
  void send_grant();
  void send_end_seen();
  void fail(const Error& reason, bool tell_peer);
  void on_peer_lost(const Error& reason);
  void finish_if_done();
  void finish();
  void report(Callback<void(Error)> done, Error error);
  bool is_waiting() const { return !reads_.empty() || !writes_.empty() || !closes_.empty(); }
  void watch_for_stall();
  void on_alarm(TimePoint time);
  uint64_t tag() const;
  uint64_t outgoing_tid() const;
  uint16_t signal_priority() const;

  Owner& owner_;
  const ConnectionRef connection_;
  const uint64_t id_;
  const bool opened_here_;
  const StreamOptions options_;
  const uint16_t priority_;

  std::mutex mutex_;
  std::vector<Task> reports_;
  MessagePtr unsent_open_;
  SessionId session_ = 0;
  bool peer_knows_it_ = false;
  bool writes_lack_room_ = false;  // In the send queue.
  bool grant_lacks_room_ = false;
  bool dropped_ = false;
  bool finished_ = false;
  Error failure_;
  Alarm alarm_;
  std::optional<TimePoint> waiting_since_;  // Progress resets it.

  // Our direction. Each state follows the one before.
  enum class Writing { open, closing, end_sent, end_seen } writing_ = Writing::open;
  SendWindow send_window_;
  uint64_t queued_bytes_ = 0;  // The cost of the chunks that have no outcome yet.
  std::list<Write> writes_;
  std::vector<Callback<void(Error)>> closes_;

  // The peer's direction.
  enum class Reading { open, end_arrived, end_seen, peer_told } reading_ = Reading::open;
  ReceiveWindow receive_window_;
  std::list<Callback<void(Result<BufferList>)>> reads_;
  bool grant_posted_ = false;
};

}  // namespace msgr::detail
