// What a monitor, or a peer with a ticket, can send. Parts of each input are sealed here, as one
// who has the key could, so that the parsers behind the envelopes are reached.

#include "msg/auth/cephx/CephxSeal.h"
#include "msg/ceph/MonitorHost.h"
#include "msg/ceph/MonitorWire.h"
#include "msg/ceph/TicketMethod.h"
#include "test/msgr/fuzz/Fuzz.h"

namespace msgr::fuzz {
namespace {

constexpr uint8_t kVersion1 = 1;
constexpr auto kOsdService = static_cast<uint32_t>(EntityType::osd);
constexpr std::string_view kTicketKey = "sixteen bytes...";

const Key& the_key() {
  static const Key key{.secret = Secret(as_bytes(kTicketKey))};
  return key;
}

std::string bytes_of(const auto&... fields) {
  return std::string(as_text(Encoder().put(fields...).bytes()));
}
std::string encoded_key() {
  return bytes_of(kKeyTypeAes, uint64_t{0}, uint16_t{16}).append(kTicketKey);
}
std::string under_key(SealUsage usage, std::string_view contents) {
  return *cephx_seal(the_key(), usage, as_bytes(contents));
}

struct OneKeySource final : ceph::TicketSource {
  OneKeySource() {
    held.rotating_keys.set(
        std::make_shared<ceph::RotatingKeys>(ceph::RotatingKeys{{1, the_key()}}));
    held.login.set(
        std::make_shared<Login>(Login{.tickets = {{kOsdService, {.session_key = the_key()}}}}));
  }
  const ceph::Credentials& credentials() const override { return held; }
  void renew(Callback<void(const Error&)> done) override { done({}); }

  ceph::Credentials held;
};

AuthMethod& ticket_method() {
  static const std::shared_ptr<AuthMethod> method =
      ceph::make_ticket_method(std::make_shared<OneKeySource>());
  return *method;
}

/// No input can know a random challenge or nonce, so no exchange may succeed.
void expect_no_session(AuthExchange& exchange, std::string_view payload, bool peer_done = false) {
  exchange.step(as_bytes(payload), peer_done, [](const AuthStep& step) {
    check_printable(step.error);
    MSGR_ASSERT(!step.done);
  });
}

void fuzz_authorizer(std::string_view input) {
  const AuthContext context{EntityType::osd, "osd.1", EntityType::client, ConnectionMode::secure};
  expect_no_session(*ticket_method().accept(context), input);

  std::string request(take_piece(input));
  request += bytes_of(under_key(SealUsage::ticket, take_piece(input)));
  request += bytes_of(under_key(SealUsage::authorizer, input));
  const auto acceptor = ticket_method().accept(context);
  expect_no_session(*acceptor, request);
  expect_no_session(*acceptor, request);
}

Seeds authorizer_seeds() {
  const uint64_t global_id = 7;
  const std::string contents =
      bytes_of(kVersion1, '\2', 8, "admin", global_id, uint64_t{0}, uint64_t{0}, ~0U, 0, kVersion1,
               false, bytes_of("allow *"), 0);
  return {piece(bytes_of(kVersion1, global_id, kOsdService, kVersion1, uint64_t{1})) +
          piece(contents + encoded_key()) + bytes_of('\2', uint64_t{1}, true, uint64_t{2})};
}

void fuzz_acceptance(std::string_view input) {
  const auto dialler = ticket_method().dial({EntityType::client, "client.a", EntityType::osd});
  expect_no_session(*dialler, "");
  expect_no_session(*dialler, under_key(SealUsage::challenge, take_piece(input)));
  const std::string acceptance = bytes_of(under_key(SealUsage::authorizer_reply, input));
  expect_no_session(*dialler, acceptance, true);
  const std::optional<Secret> secret = ceph::open_acceptance(the_key(), 0, as_bytes(acceptance));
  MSGR_ASSERT(!secret || secret->size() < input.size());
}

Seeds acceptance_seeds() {
  return {piece(bytes_of(kVersion1, uint64_t{5})) +
          bytes_of('\2', uint64_t{1}, std::string(64, 's'))};
}

/// A reply with a hidden ticket and one for another service.
void fuzz_renewal(std::string_view input) {
  static const Login earlier{.tickets = {{kAuthService, {.session_key = the_key()}}}};
  const auto grant = [&input] {
    std::string bytes(take_piece(input));
    bytes += bytes_of(under_key(SealUsage::session_key, take_piece(input)));
    bytes += take_piece(input);
    return bytes + bytes_of(under_key(SealUsage::hidden_ticket, take_piece(input)));
  };
  std::string reply = grant();
  reply += bytes_of("", grant());
  const Result<LoginReply> login = decode_login_reply(as_bytes(reply), the_key(), &earlier);
  check_printable(login.error());
  MSGR_ASSERT(!login || suits_cephx(login->tickets.at(kAuthService).session_key));
}

Seeds renewal_seeds() {
  const auto grant = [](uint32_t service, const std::string& head, bool hidden) {
    return piece(head + bytes_of(kVersion1, 1, service, kVersion1)) +
           piece("\1" + encoded_key() + bytes_of(8, 0)) + piece(bytes_of(hidden)) +
           piece(bytes_of("ticket"));
  };
  return {grant(kAuthService, bytes_of(uint16_t{0x100}, 0), true) + grant(kOsdService, "", false)};
}

void fuzz_monitor_messages(std::string_view input) {
  const Result<ceph::MonitorMap> map = ceph::decode_monitor_map(as_bytes(input));
  MSGR_ASSERT(!map || map->addresses.size() <= input.size());
  check_printable(ceph::decode_auth_reply(as_bytes(input)).error());
  const MonitorReply reply = ceph::decode_command_reply(as_bytes(input));
  check_printable(reply.error);
  MSGR_ASSERT(reply.result >= 0 || reply.error);
  const std::string keys = bytes_of(uint16_t{0x400}, 0, under_key(SealUsage::rotating_keys, input));
  check_printable(ceph::decode_rotating_keys(as_bytes(keys), the_key()).error());
}

Seeds monitor_message_seeds() {
  const auto block = [](const std::string& contents) {
    return bytes_of(kVersion1, kVersion1, contents);
  };
  const std::string map = bytes_of(ceph::Fsid(), 1, uint64_t{0}, uint64_t{0}) + block("") +
                          block("") + bytes_of(1, "a") +
                          block(bytes_of("a", *parse_address_list("v2:192.0.2.1:3300")));
  return {bytes_of(block(map)), bytes_of(2, -13, uint64_t{0}, "answer", "text"),
          std::string(18, '\0') + bytes_of(-22, "text"),
          bytes_of(kVersion1, 1, uint64_t{1}, kVersion1) + encoded_key() + bytes_of(uint64_t{0})};
}

void fuzz_mon_host(std::string_view input) {
  const Result<std::vector<std::string>> monitors = monitors_to_dial(input);
  check_printable(monitors.error());
  for (const std::string& monitor : monitors ? *monitors : std::vector<std::string>()) {
    MSGR_ASSERT(!monitor.empty() && printable(monitor) == monitor);
  }
}

Seeds mon_host_seeds() {
  return {"[v2:192.0.2.1:3300/0,v1:192.0.2.1:6789/0] a.example:6789;[::1]:1"};
}

}  // namespace

std::vector<Target> ticket_targets() {
  return {{"authorizer", fuzz_authorizer, authorizer_seeds},
          {"acceptance", fuzz_acceptance, acceptance_seeds},
          {"renewal", fuzz_renewal, renewal_seeds},
          {"monitor_messages", fuzz_monitor_messages, monitor_message_seeds},
          {"mon_host", fuzz_mon_host, mon_host_seeds}};
}

}  // namespace msgr::fuzz
