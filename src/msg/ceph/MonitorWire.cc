#include "msg/ceph/MonitorWire.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

#include "msg/Log.h"
#include "msg/auth/Methods.h"
#include "msg/auth/cephx/CephxSeal.h"

namespace msgr::ceph {
namespace {

constexpr uint16_t kSubscribeType = 15;
constexpr uint16_t kAuthType = 17;
constexpr uint16_t kCommandType = 50;
constexpr uint16_t kGetRotatingKeys = 0x400;

/// What most messages to and from a monitor begin with. A client has no use for it.
struct PaxosHead {
  void encode(Encoder& out) const { out.put(version, monitor, tid); }
  void decode(Decoder& in) { in.get(version, monitor, tid); }

  uint64_t version = 0;
  int16_t monitor = -1;
  uint64_t tid = 0;
};

MessagePtr message_of(uint16_t type, const Encoder& front) {
  MessagePtr message = make_message(type);
  message->front = front.to_buffer();
  return message;
}

/// Skips a versioned block's header without judging its version. Only a block's first fields are
/// read here, and those have stayed the same since msgr2 came.
Decoder enter_block(Decoder& in) {
  in.read<uint16_t>();
  return Decoder(read_blob(in));
}

AddressList read_monitors(Decoder& map) {
  map.get_raw(2 * sizeof(uint64_t));  // When it was changed and made.
  enter_block(map);                   // Two sets of features.
  enter_block(map);
  AddressList all;
  for (auto left = map.read<uint32_t>(); left > 0 && !map.error(); --left) {
    read_blob(map);  // The name, as the key and again in the entry.
    Decoder monitor = enter_block(map);
    read_blob(monitor);
    const auto addresses = monitor.read<AddressList>();
    all.insert(all.end(), addresses.begin(), addresses.end());
  }
  return map.error() ? AddressList() : all;
}

Error error_of(int32_t status, std::string_view text) {
  const int number = status == INT32_MIN ? EIO : -status;
  const Errc code = number == EACCES || number == EPERM    ? Errc::permission_denied
                    : number == EINVAL || number == ENOENT ? Errc::invalid_argument
                                                           : Errc::application;
  constexpr size_t kLongestText = 1024;
  return {code, text.empty() ? std::generic_category().message(number)
                             : printable(text.substr(0, kLongestText))};
}

}  // namespace

MessagePtr make_map_subscription() {
  // One subscription, from the latest epoch, with no flags; then no host name.
  MessagePtr message =
      message_of(kSubscribeType, Encoder().put(uint32_t{1}, std::string_view("monmap"), uint64_t{0},
                                               uint8_t{0}, std::string_view()));
  message->version = 3;
  return message;
}

Result<MonitorMap> decode_monitor_map(Bytes front) {
  Decoder message(front);
  Decoder blob(read_blob(message));
  Decoder in = enter_block(blob);
  MonitorMap map;
  if (in.get(map.fsid, map.epoch).error()) {
    return Error(Errc::malformed, "its map of the monitors does not decode");
  }
  map.addresses = read_monitors(in);
  return map;
}

MessagePtr make_auth_request(std::string_view request) {
  return message_of(kAuthType, Encoder().put(PaxosHead(), kAuthCephx, request, uint32_t{0}));
}

MessagePtr make_rotating_keys_request() {
  return make_auth_request(as_text(Encoder().put(kGetRotatingKeys).bytes()));
}

Result<Bytes> decode_auth_reply(Bytes front) {
  Decoder in(front);
  in.read<uint32_t>();  // The method.
  const auto status = in.read<int32_t>();
  in.read<uint64_t>();  // The global id.
  const Bytes answer = read_blob(in);
  const Bytes text = read_blob(in);
  if (in.error() || status < 0) {
    return in.error() ? in.error() : error_of(status, as_text(text));
  }
  return answer;
}

Result<RotatingKeys> decode_rotating_keys(Bytes answer, const Key& own_key) {
  Decoder outer(answer);
  const bool matches = outer.read<uint16_t>() == kGetRotatingKeys && outer.read<int32_t>() == 0;
  const std::optional<Secret> contents =
      cephx_unseal(own_key, SealUsage::rotating_keys, read_blob(outer));
  if (!matches || !contents) {
    return Error(Errc::malformed, "it does not decrypt");
  }
  Decoder in(contents->bytes());
  in.read<uint8_t>();  // The version, here and in each entry.
  RotatingKeys keys;
  for (auto left = in.read<uint32_t>(); left > 0 && !in.error(); --left) {
    Key& key = keys[in.read<uint64_t>()];
    in.read<uint8_t>();
    in.get(key);
    read_utime(in);  // Each ticket has an expiry of its own.
  }
  return in.error() ? Result<RotatingKeys>(in.error()) : std::move(keys);
}

MessagePtr make_command(const Fsid& fsid, std::string_view json) {
  return message_of(kCommandType, Encoder().put(PaxosHead(), fsid, uint32_t{1}, json));
}

MonitorReply decode_command_reply(Bytes front) {
  Decoder in(front);
  in.read<PaxosHead>();
  MonitorReply reply;
  if (in.get(reply.result, reply.text).error()) {
    return {
        .error = {Errc::malformed, "the monitor's reply does not decode: " + in.error().message()}};
  }
  if (reply.result < 0) {
    const Error cause = error_of(reply.result, reply.text);
    reply.error = {cause.code(),
                   fmt::format("the monitor refused the command: {}{}", cause.message(),
                               reply.result == -EACCES ? "; check the name's mon caps" : "")};
  }
  return reply;
}

}  // namespace msgr::ceph
