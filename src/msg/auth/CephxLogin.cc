#include "msg/auth/CephxLogin.h"

#include "msg/auth/CephxSeal.h"

namespace msgr {
namespace {

constexpr uint16_t kGetAuthSessionKey = 0x100;

using Tickets = std::map<uint32_t, Ticket>;

/// Fails `in` if the envelope does not open.
Secret unseal_field(Decoder& in, const Key& key, SealUsage usage) {
  std::optional<Secret> contents = cephx_unseal(key, usage, read_blob(in));
  if (!contents) {
    in.fail("it does not decrypt");
  }
  return contents ? *std::move(contents) : Secret();
}

/// Hands the contents of a blob or an envelope to `read`, and any failure back to `outer`.
template <typename Read>
void read_within(Decoder& outer, Bytes contents, Read read) {
  Decoder inner(contents);
  read(inner);
  if (inner.error()) {
    outer.fail(inner.error().message());
  }
}

void read_grant(Decoder& in, const Key& key, const Login* earlier, Tickets& tickets) {
  const auto service = in.read<uint32_t>();
  in.read<uint8_t>();  // Versions come first throughout.
  Ticket ticket;
  read_within(in, unseal_field(in, key, SealUsage::session_key).bytes(), [&](Decoder& grant) {
    grant.read<uint8_t>();
    grant.get(ticket.session_key);
    ticket.validity = read_utime(grant);
  });
  if (const bool hidden = in.read<bool>(); !hidden) {
    in.get(ticket.encoded);
  } else if (earlier != nullptr && earlier->tickets.contains(service)) {
    const Key& previous = earlier->tickets.at(service).session_key;
    read_within(in, unseal_field(in, previous, SealUsage::hidden_ticket).bytes(),
                [&](Decoder& plain) { plain.get(ticket.encoded); });
  } else {
    in.fail("it hides a ticket under a key that we never had");
  }
  if (!suits_cephx(ticket.session_key)) {
    in.fail("it has a session key of a type that msgr does not know");
  }
  tickets[service] = std::move(ticket);
}

void read_grants(Decoder& in, const Key& key, const Login* earlier, Tickets& tickets) {
  in.read<uint8_t>();
  for (auto left = in.read<uint32_t>(); left > 0 && !in.error(); --left) {
    read_grant(in, key, earlier, tickets);
  }
}

}  // namespace

Result<std::string> encode_login_request(const Key& key, uint64_t server_challenge,
                                         uint32_t services, const Login* earlier) {
  const Result<uint64_t> challenge = random_number();
  const Result<uint64_t> proof =
      challenge ? cephx_proof(key, server_challenge, *challenge) : challenge;
  if (!proof) {
    return proof.error();
  }
  Encoder out;
  out.put(kGetAuthSessionKey, uint8_t{3}, *challenge, *proof);
  if (earlier != nullptr) {
    out.put_raw(as_bytes(earlier->tickets.at(kAuthService).encoded));
  } else {
    out.put(uint8_t{1}, uint64_t{0}, std::string_view());
  }
  return std::string(as_text(out.put(services | kAuthService).bytes()));
}

Result<LoginReply> decode_login_reply(Bytes reply, const Key& key, const Login* earlier) {
  Decoder in(reply);
  if (in.read<uint16_t>() != kGetAuthSessionKey || in.read<int32_t>() != 0) {
    in.fail("it answers another request");
  }
  LoginReply login;
  read_grants(in, key, earlier, login.tickets);
  if (!login.tickets.contains(kAuthService)) {
    in.fail("it has no ticket for the monitors");
  }
  const Key session_key = login.tickets[kAuthService].session_key;
  if (const Bytes field = read_blob(in); !field.empty()) {
    read_within(in, field, [&](Decoder& sealed) {
      read_within(sealed, unseal_field(sealed, session_key, SealUsage::connection_secret).bytes(),
                  [&](Decoder& plain) { login.connection_secret = Secret(read_blob(plain)); });
    });
  }
  if (const Bytes extra = in.remaining() > 0 ? read_blob(in) : Bytes(); !extra.empty()) {
    Tickets others;
    read_within(in, extra,
                [&](Decoder& grants) { read_grants(grants, session_key, earlier, others); });
    login.tickets.merge(others);
  }
  return in.error() ? Result<LoginReply>(in.error()) : std::move(login);
}

Duration read_utime(Decoder& in) {
  const std::chrono::seconds seconds(in.read<uint32_t>());
  return seconds + std::chrono::nanoseconds(in.read<uint32_t>());
}

Result<uint64_t> random_number() {
  const Result<Secret> random = random_secret(sizeof(uint64_t));
  return random ? Result(Decoder(random->bytes()).read<uint64_t>()) : random.error();
}

}  // namespace msgr
