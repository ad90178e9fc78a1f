#pragma once

#include <list>
#include <map>
#include <mutex>

#include "msg/rpc/Alarm.h"
#include "msg/rpc/RpcShared.h"

namespace msgr::detail {

/// Sends answers on a connection, and keeps those that find its send queue full. It is attached to
/// the connection, and thread-safe.
class Outbox {
 public:
  static constexpr char kAttachmentKey{};

  Outbox(Connection& connection, std::shared_ptr<RpcShared> shared)
      : connection_(connection), shared_(std::move(shared)) {}

  /// A reply that is too large, or may not wait, becomes a failure that says so.
  /// One that waits is dropped soon after `deadline`.
  void send_reply(MessagePtr&& reply, SessionId session, TimePoint deadline);
  /// For a small message that a peer can provoke without limit. If the peer leaves more of them
  /// unread than its calls can explain, further ones are dropped. It frees nothing of the
  /// application's, so the caller may hold a lock.
  void send_notice(MessagePtr notice, SessionId session);

  /// Whether a reply of that priority would wait behind another.
  bool is_backed_up(uint16_t priority) const {
    return std::min(priority, kPriorityHighest) <= top_priority_.load(std::memory_order_relaxed);
  }
  bool has_work() const { return top_priority_ >= 0; }
  /// Sends what fits. Once the connection has closed, it drops everything.
  void flush();

 private:
  struct Waiting {
    MessagePtr message;
    SessionId session = 0;
    TimePoint deadline{};
  };

  void make_wait(MessagePtr reply, SessionId session, TimePoint deadline);
  bool keep_reply(MessagePtr& reply, SessionId session, TimePoint deadline);
  void on_alarm(TimePoint time);

  // These need the mutex.
  void set_alarm();
  void send_notices(std::vector<MessagePtr>& dropped);
  /// Returns false, and leaves the message, if there is no room.
  bool try_to_send(Waiting& waiting, std::vector<MessagePtr>& dropped);

  Connection& connection_;
  const std::shared_ptr<RpcShared> shared_;
  std::atomic<int> top_priority_ = -1;  // Of `replies_`.
  std::mutex mutex_;
  std::multimap<uint16_t, Waiting, std::greater<>> replies_;
  std::list<Waiting> notices_;
  Alarm alarm_;
};

inline Outbox& outbox_of(Connection& connection, const std::shared_ptr<RpcShared>& shared) {
  return part_of<Outbox>(connection, connection, shared);
}

}  // namespace msgr::detail
