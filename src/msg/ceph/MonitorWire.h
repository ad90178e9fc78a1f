#pragma once

// The few of Ceph's messages that a monitor's client needs.

#include "msg/Message.h"
#include "msg/ceph/Authorizer.h"
#include "msg/ceph/MonitorClient.h"

namespace msgr::ceph {

inline constexpr uint16_t kMonitorMapType = 4;
inline constexpr uint16_t kAuthReplyType = 18;
inline constexpr uint16_t kCommandReplyType = 51;

using Fsid = decltype(MonitorStatus::fsid);

struct MonitorMap {
  Fsid fsid{};
  uint32_t epoch = 0;
  /// The addresses of all monitors together. Empty if that part has a layout that we cannot read.
  AddressList addresses{};
};

/// The map then comes at once, and after each change.
MessagePtr make_map_subscription();
Result<MonitorMap> decode_monitor_map(Bytes front);

MessagePtr make_auth_request(std::string_view request);
MessagePtr make_rotating_keys_request();
/// The answer within the message. If the monitor has refused, the error is its errno's.
Result<Bytes> decode_auth_reply(Bytes front);
Result<RotatingKeys> decode_rotating_keys(Bytes answer, const Key& own_key);

MessagePtr make_command(const Fsid& fsid, std::string_view json);
/// All but the output, which is the message's data.
MonitorReply decode_command_reply(Bytes front);

}  // namespace msgr::ceph
