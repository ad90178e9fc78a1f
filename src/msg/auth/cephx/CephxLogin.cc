#include "msg/auth/cephx/CephxLogin.h"

namespace msgr {
namespace {

constexpr uint16_t kGetAuthSessionKey = 0x100;

using Tickets = std::map<uint32_t, Ticket>;

/// Reads a blob that holds an envelope. Fails `in` if that does not open.
template <typename Read>
auto unseal_field(Decoder& in, const Key& key, SealUsage usage, Read read) {
  auto value = unseal_with(key, usage, read_blob(in), read);
  if (!value) {
    in.fail("it does not decrypt");
    value.emplace();
  }
  return *std::move(value);
}

/// Hands the contents of a blob to `read` unless it is empty, and any failure back to `outer`.
template <typename Read>
void read_within_blob(Decoder& outer, Read read) {
  Decoder inner(read_blob(outer));
  if (inner.remaining() > 0) {
    read(inner);
  }
  if (inner.error()) {
    outer.fail(inner.error().message());
  }
}

void read_grant(Decoder& in, const Key& key, const Login* earlier, Tickets& tickets) {
  const auto service = in.read<uint32_t>();
  in.read<uint8_t>();  // Versions come first throughout.
  Ticket ticket = unseal_field(in, key, SealUsage::session_key, [](Decoder& grant) {
    grant.read<uint8_t>();
    return Ticket{.session_key = grant.read<Key>(), .validity = read_utime(grant)};
  });
  if (const bool hidden = in.read<bool>(); !hidden) {
    in.get(ticket.encoded);
  } else if (earlier != nullptr && earlier->tickets.contains(service)) {
    ticket.encoded =
        unseal_field(in, earlier->tickets.at(service).session_key, SealUsage::hidden_ticket,
                     [](Decoder& plain) { return plain.read<std::string>(); });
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
  read_within_blob(in, [&](Decoder& sealed) {
    login.connection_secret = unseal_field(sealed, session_key, SealUsage::connection_secret,
                                           [](Decoder& plain) { return Secret(read_blob(plain)); });
  });
  if (in.remaining() > 0) {
    Tickets others;
    read_within_blob(in,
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
