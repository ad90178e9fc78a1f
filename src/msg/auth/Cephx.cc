// Method cephx, as a client of a Ceph monitor: it gets a session with that monitor, and no tickets
// for other daemons.

#include <fmt/core.h>

#include "msg/auth/AuthName.h"
#include "msg/auth/CephxSeal.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"

namespace msgr {
namespace {

constexpr uint16_t kGetAuthSessionKey = 0x100;
constexpr uint32_t kAuthService = 0x20;

/// A view, so that a secret is not copied.
Bytes read_cephx_blob(Decoder& in) { return in.get_raw(in.read<uint32_t>()); }

std::optional<Secret> unseal_session_key(const Secret& key, Bytes sealed) {
  const std::optional<Secret> ticket =
      cephx_unseal({.secret = key}, SealUsage::session_key, sealed);
  if (!ticket) {
    return std::nullopt;
  }
  Decoder in(ticket->bytes());
  in.read<uint8_t>();  // The version.
  Key session_key = in.read<Key>();
  return in.error() ? std::nullopt : std::optional(std::move(session_key.secret));
}

/// In crc mode the field or the secret in it is empty.
std::optional<Secret> unseal_connection_secret(const Secret& session_key, Bytes field) {
  if (field.empty()) {
    return Secret();
  }
  Decoder outer(field);
  const std::optional<Secret> blob =
      cephx_unseal({.secret = session_key}, SealUsage::connection_secret, read_cephx_blob(outer));
  if (!blob) {
    return std::nullopt;
  }
  Decoder inner(blob->bytes());
  Secret secret(read_cephx_blob(inner));
  return inner.error() ? std::nullopt : std::optional(std::move(secret));
}

class CephxDialler final : public ImmediateExchange {
 public:
  CephxDialler(std::shared_ptr<KeyringFile> keyring, AuthContext context)
      : keyring_(std::move(keyring)), context_(std::move(context)) {}

 private:
  AuthStep answer(Bytes payload, bool peer_done) override {
    const unsigned turn = turn_++;
    if (turn == 0 && !peer_done) {
      return first_request();
    }
    if (turn == 1 && !peer_done) {
      return answer_challenge(payload);
    }
    if (turn == 2 && peer_done) {
      return read_ticket(payload);
    }
    return unproven("it left out or added a step");
  }

  AuthStep first_request() {
    Result<KeyEntry> key = keyring_->find(context_.own_name);
    if (!key) {
      return {.error = key.error()};
    }
    if (key->type != kKeyTypeAes || key->secret.size() != kAesKeyBytes) {
      return denied(fmt::format("cephx needs an AES-128 key, which that of {} in {} is not",
                                context_.own_name, printable(keyring_->path())));
    }
    key_ = std::move(key->secret);
    return {.payload = encode_name_request(RequestForm::to_monitor, context_)};
  }

  AuthStep answer_challenge(Bytes payload) {
    Decoder in(payload);
    in.read<uint8_t>();  // The version.
    const auto server_challenge = in.read<uint64_t>();
    if (in.error()) {
      return unproven("its challenge does not decode");
    }
    const Result<Secret> random = random_secret(sizeof(uint64_t));
    if (!random) {
      return {.error = random.error()};
    }
    const auto client_challenge = Decoder(random->bytes()).read<uint64_t>();
    const Result<uint64_t> proof =
        cephx_proof({.secret = key_}, server_challenge, client_challenge);
    if (!proof) {
      return {.error = proof.error()};
    }
    Encoder out;
    out.put(kGetAuthSessionKey, uint8_t{3}, client_challenge, *proof);
    out.put(uint8_t{1}, uint64_t{0}, std::string_view());  // No earlier ticket.
    out.put(kAuthService);
    return {.payload = std::string(as_text(out.bytes()))};
  }

  AuthStep read_ticket(Bytes payload) {
    Decoder in(payload);
    uint16_t request = 0;
    int32_t status = 0;
    uint8_t ignored = 0;  // Versions, and whether the ticket is encrypted.
    uint32_t tickets = 0;
    uint32_t service = 0;
    in.get(request, status, ignored, tickets, service, ignored);
    const Bytes sealed_session_key = read_cephx_blob(in);
    in.get(ignored);
    read_cephx_blob(in);  // The ticket, which only a later request would need.
    const Bytes sealed_secret = read_cephx_blob(in);
    if (in.error() || request != kGetAuthSessionKey || status != 0 || tickets != 1 ||
        service != kAuthService) {
      return unproven("its reply does not decode");
    }
    std::optional<Secret> session_key =
        unseal_session_key(std::exchange(key_, {}), sealed_session_key);
    std::optional<Secret> secret =
        session_key ? unseal_connection_secret(*session_key, sealed_secret) : std::nullopt;
    if (!secret) {
      return unproven("its reply does not decrypt");
    }
    // The reply could be a replay. The auth signature shows that the peer knows the session key.
    return {.done = true,
            .peer_name = std::string(kMonitorsName),
            .session_key = std::move(*session_key),
            .connection_secret = std::move(*secret)};
  }

  AuthStep unproven(std::string_view reason) const {
    return denied(
        fmt::format("the monitor did not prove that it holds the key of {} ({}); check "
                    "that the address is in the right cluster",
                    context_.own_name, reason));
  }

  std::shared_ptr<KeyringFile> keyring_;
  AuthContext context_;
  Secret key_;
  unsigned turn_ = 0;
};

class CephxMethod final : public AuthMethod {
 public:
  explicit CephxMethod(std::shared_ptr<KeyringFile> keyring) : keyring_(std::move(keyring)) {}

  uint32_t id() const override { return kAuthCephx; }
  std::string name() const override { return "cephx"; }
  bool supports_secure_mode() const override { return true; }

  std::unique_ptr<AuthExchange> dial(const AuthContext& context) override {
    if (context.peer_type != EntityType::mon) {
      return nullptr;
    }
    return with_current_keys(keyring_, std::make_shared<CephxDialler>(keyring_, context));
  }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override { return nullptr; }

 private:
  std::shared_ptr<KeyringFile> keyring_;
};

}  // namespace

std::shared_ptr<AuthMethod> make_cephx_method(std::shared_ptr<KeyringFile> keyring) {
  return std::make_shared<CephxMethod>(std::move(keyring));
}

}  // namespace msgr
