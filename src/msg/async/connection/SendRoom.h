#pragma once

#include "msg/async/connection/Notifier.h"
#include "msg/async/dispatch/SendAccount.h"
#include "msg/async/protocol/SendWatch.h"

namespace msgr {

/// A connection's room in the send queues. It tells the application when a refused message would
/// fit, and judges whether a peer that takes nothing holds room that others need. The connection's
/// worker owns it, but any thread may take room from `account`.
class SendRoom {
 public:
  SendRoom(MessengerCore& core, const Status& status, Notifier& notifier)
      : account(core.send_budget, core.settings.send_queue_bytes, status.waiter()),
        watch(core.settings.send_stall_timeout),
        core_(core),
        notifier_(notifier) {}

  /// Tells the application if a refused message would fit now.
  void look() {
    const bool was_in_line = account.waits_for_others();
    if (!account.finds_room()) {
      return;
    }
    notifier_.report_send_room();
    if (was_in_line) {
      Task pass_on = [core = &core_] { core->send_budget.pass_on(); };
      Inbox nothing;
      core_.dispatch_queue->push_event(nothing, pass_on);
    }
  }

  /// A connected peer is kept waiting by other connections' queues.
  void on_shortage(bool queue_empty, TimePoint now) {
    if (queue_empty) {
      note_shortage(now);  // Its peer has taken all that it was given.
    }
    watch.on_shortage();
  }
  /// Tells the other connections that a peer which reads is short of room.
  void note_shortage(TimePoint now) {
    own_shortage_ = now;
    core_.send_budget.note_shortage(now);
  }

  /// For a peer that has long taken nothing. One that we have `heard` from may merely be throttled,
  /// so it gives way only to a peer that reads, and not to another like itself.
  bool is_wanted_by_others(bool heard, TimePoint now) const {
    const SendBudget& budget = core_.send_budget;
    const bool holds_much =
        account.overdrawn() || account.bytes() > budget.harmless_bytes(core_.connections.size());
    const TimePoint shortage = budget.last_shortage();
    return holds_much && ((shortage != own_shortage_ && watch.is_recent(shortage, now)) ||
                          (!heard && account.other_sockets_wait()));
  }

  /// A sender that waits for room is told to try again, and then finds the connection closed.
  void close() {
    account.stop_waiting();
    if (account.awaits_room()) {
      notifier_.report_send_room();
    }
  }

  SendAccount account;
  protocol::SendWatch watch;

 private:
  MessengerCore& core_;
  Notifier& notifier_;
  TimePoint own_shortage_{};
};

}  // namespace msgr
