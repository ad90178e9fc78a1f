#pragma once

#include <optional>

#include "msg/async/connection/Status.h"

namespace msgr {

/// Brings a connection's events and queued messages to the Dispatchers, on the dispatch thread.
/// After mark_down() they hear nothing more, except from the three `tell` methods.
class Notifier {
 public:
  Notifier(MessengerCore& core, Status& status) : core_(core), status_(status) {}

  Inbox& inbox() { return inbox_; }
  const Inbox& inbox() const { return inbox_; }

  // On the connection's worker. Each queues an event.

  /// Also makes the fast calls, at once.
  void report_ready(bool dialled);
  void report_refusal(const Error& reason);
  void report_peer_restart();
  void report_send_room();

  // On the connection's worker. These call every dispatcher at once.

  void tell_unsent(uint64_t tag);
  void tell_peer_restarted();
  void tell_closed(const Error& reason);
  void report_peer_leaving();
  bool dispatchers_have_work(bool receiving);

  // On the dispatch thread.

  void dispatch(MessagePtr message);
  void dispatch_reset(const Error& reason);

 private:
  using Call = Callback<void(Dispatcher&, const ConnectionRef&)>;

  bool is_flooded() const;
  void queue(Inbox& behind, Call call);
  void call_each(const Call& call);
  void tell_all(const auto& call);

  MessengerCore& core_;
  Status& status_;
  Inbox inbox_;
  std::atomic<unsigned> queued_events_ = 0;
  std::optional<uint64_t> received_by_last_restart_;  // In messages.
  TimePoint turn_to_be_timed_;                        // The dispatch thread's.
};

}  // namespace msgr
