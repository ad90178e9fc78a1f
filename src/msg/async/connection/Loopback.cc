#include "msg/async/connection/Loopback.h"

namespace msgr {

ConnectionInfo as_loopback(ConnectionInfo info, MessengerCore& core) {
  info.peer_name = core.name;
  info.features = core.policies.get(core.name.type).policy.features_supported;
  info.stack = "loopback";
  info.calls = core.answers_calls;
  return info;
}

LoopbackTurn run_loopback(Status& status, Sender& sender, Receiver& receiver) {
  constexpr int kMessagesPerTurn = 256;
  const TimePoint now = status.now();
  if (status.keepalive_wanted.exchange(false)) {
    status.last_keepalive_ack = now;
  }
  int count = 0;
  for (; count < kMessagesPerTurn; ++count) {
    sender.drop_expired(now);  // Each time, since a handler may have sent more.
    if (!sender.has_unsent() || status.marked_down || !receiver.ready_for_local()) {
      break;
    }
    receiver.deliver_local(sender.take_local(), now);
  }
  receiver.flush();
  sender.report_dropped();
  return {.delivered = count > 0, .cut_short = count == kMessagesPerTurn};
}

}  // namespace msgr
