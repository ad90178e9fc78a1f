#pragma once

#include <mutex>

#include "msg/rpc/Alarm.h"
#include "msg/rpc/CallTable.h"
#include "msg/rpc/Outbox.h"
#include "msg/rpc/Pacer.h"

namespace msgr::detail {

class Caller;

/// The callers that use one connection, attached to it. There is normally one; another may come
/// from a connection that has ended.
struct Callers {
  static constexpr char kAttachmentKey{};

  /// For the worker only. Each is told when the connection closes, and dropped then.
  std::vector<std::shared_ptr<Caller>> enlisted;
  std::mutex mutex;
  std::weak_ptr<Caller> shared;  ///< The one that new channels get.
};

/// The state behind a Channel: its calls, and the connection that they use for now.
///
/// While it has calls it is enlisted with that connection, whose worker completes them and runs
/// the alarm. So at the latest the connection's end completes a call, or moves it to the next.
/// Thread-safe, by one mutex, which is never held while the application is called.
class Caller : public std::enable_shared_from_this<Caller> {
 public:
  static std::shared_ptr<Caller> of(const ConnectionRef& connection,
                                    const std::shared_ptr<RpcShared>& shared);
  Caller(ConnectionRef connection, std::shared_ptr<RpcShared> shared)
      : shared_(std::move(shared)), connection_(std::move(connection)) {}

  CallId start(const MessageHeader& header, Bytes body, BufferList&& data,
               const CallOptions& options, const ChannelOptions& defaults,
               std::unique_ptr<ReplyHandler>&& handler);
  void cancel(CallId id);
  ConnectionRef connection();
  /// Dials again if need be. The result is closed if that cannot be done.
  ConnectionRef live_connection();
  const std::shared_ptr<RpcShared>& shared() const { return shared_; }

  // On the connection's worker. The first three return false if the call is not ours.
  bool on_reply(Message& reply);
  bool on_failure(CallId id, const wire::Failure& failure);
  bool on_unsent(CallId id);
  /// The connection may have room again, or a dial may have been refused.
  void resume();
  void on_ready();
  /// Calls that wait for a peer which is leaving or away do not count.
  bool has_work();
  void on_peer_restart();
  void on_close(const Error& reason);

 private:
  /// Holds the mutex, and reports the calls that fail meanwhile once it has let go.
  class Step;

  // These need the mutex.
  CallId next_id();
  ConnectionRef enlist();
  bool send(PendingCall& call, TimePoint now, Error& error);
  bool overtakes(const PendingCall& call);
  bool may_go_first(const PendingCall& call, TimePoint now);
  bool make_wait(PendingCall& call, Error& error);
  void refuse(std::unique_lock<std::mutex>& lock, PendingCall& call, const Error& reason);
  void send_waiting(Step& step);
  bool open_session(Step& step);
  void resume_soon();
  void on_answered();

  void watch_for_refusal();
  void give_up_if_refused();
  void tell_callee_of_end(const PendingCall& call);
  std::string reason_to_wait() const;
  void give_up(PendingCall& call, Errc why);
  Error reason_to_give_up(const PendingCall& call) const;
  void try_again(Step& step, PendingCall& call, const Error& reason, bool hopeless);
  void set_alarm(TimePoint due);

  // On the worker.
  void finish_giving_up(CallId id);
  void on_alarm(TimePoint time);

  const std::shared_ptr<RpcShared> shared_;
  std::mutex mutex_;
  ConnectionRef connection_;
  ConnectionRef successor_;  // Dialled for a stream before `connection_` had reported its end.
  bool enlisted_ = false;
  SessionId session_ = 0;          // In which the peer is known to answer calls; 0 until then.
  unsigned restarts_pending_ = 0;  // Nothing is sent until the calls that they end are in line.

  bool some_fail_if_refused_ = false;
  uint64_t faults_in_standby_ = 0;  // A refusal from before a standby says nothing of today.
  CallId next_id_ = 0;
  CallTable calls_;
  Alarm alarm_;
  bool resume_posted_ = false;
  Pacer pacer_;
};

}  // namespace msgr::detail
