// Method psk: both ends prove that they hold the dialler's key, by TLS 1.3.
//
//   AUTH_REQUEST       ClientHello, whose PSK identity is the dialler's name
//   AUTH_REPLY_MORE    ServerHello, EncryptedExtensions, Finished
//   AUTH_REQUEST_MORE  Finished
//   AUTH_DONE          one record of application data: the acceptor's name
//
// An acceptor without X25519 first answers a key share of that group with a HelloRetryRequest, and
// gets a second ClientHello, with one of P-256.
//
// docs/security.md says what each end may conclude.

#include <fmt/core.h>

#include "msg/auth/AuthName.h"
#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"
#include "msg/auth/PskTls.h"

namespace msgr {
namespace {

// RFC 5705 leaves labels that start with EXPERIMENTAL free for private use.
constexpr std::string_view kSessionKeyLabel = "EXPERIMENTAL msgr psk session key";
constexpr std::string_view kConnectionSecretLabel = "EXPERIMENTAL msgr psk connection secret";
constexpr size_t kPskSessionKeyBytes = 32;
constexpr size_t kPskConnectionSecretBytes = 64;

/// Each of a name's two keys, and the first again, since the peer may have switched meanwhile.
constexpr unsigned kMaxPskAttempts = 3;

/// The last turn on which the handshake may finish. It is the one before unless there is a
/// HelloRetryRequest.
constexpr unsigned kLastHandshakeTurn = 2;

constexpr std::string_view kNoX25519Here =
    "OpenSSL has no X25519 here, as in FIPS mode, and msgr 0.1 has nothing else";

struct PskShared {
  std::shared_ptr<KeyringFile> keyring;
  PskTls::Context tls;
  /// Stands in for the key of an unknown name, which so fails as a wrong key does.
  Secret decoy;
};

class PskExchange : public ImmediateExchange {
 public:
  PskExchange(std::shared_ptr<const PskShared> shared, AuthContext context)
      : shared_(std::move(shared)), context_(std::move(context)) {}

 protected:
  /// `turn` counts from 0. OpenSSL may be used throughout.
  virtual AuthStep take_turn(unsigned turn, Bytes payload, bool peer_done) = 0;

  AuthStep answer(Bytes payload, bool peer_done) final {
    const OpenSslUse use;
    return use ? take_turn(turn_++, payload, peer_done) : AuthStep{.error = OpenSslUse::refusal()};
  }

  AuthStep conclude(std::string peer_name, std::string payload) {
    // Policies and options go by the type in HELLO, so a client's key must not pass as an OSD's.
    if (check_auth_name(peer_name) || !names_type(peer_name, context_.peer_type)) {
      return denied(
          fmt::format("the peer claims the type {}, but its name is '{}'; the two must "
                      "agree",
                      to_string(context_.peer_type), printable(peer_name)));
    }
    Result<Secret> session_key = tls_.export_secret(kSessionKeyLabel, kPskSessionKeyBytes);
    Result<Secret> secret = tls_.export_secret(kConnectionSecretLabel, kPskConnectionSecretBytes);
    if (!session_key || !secret) {
      return {.error = session_key ? secret.error() : session_key.error()};
    }
    return {.payload = std::move(payload),
            .done = true,
            .peer_name = std::move(peer_name),
            .session_key = *std::move(session_key),
            .connection_secret = *std::move(secret)};
  }

  std::shared_ptr<const PskShared> shared_;
  AuthContext context_;
  PskTls tls_;
  unsigned turn_ = 0;
};

/// What a dialler's earlier attempts on this socket came to.
struct PskRefusals {
  unsigned count = 0;
  Key last_key{};
  Error last_reason{};
};

class PskDialler final : public PskExchange {
 public:
  PskDialler(std::shared_ptr<const PskShared> shared, AuthContext context, PskRefusals refusals)
      : PskExchange(std::move(shared), std::move(context)), refusals_(std::move(refusals)) {}

  std::shared_ptr<PskDialler> next_attempt(Error refusal) const {
    // A refusal does not say why.
    if (!shared_->tls.has_x25519) {
      refusal = {refusal.code(), fmt::format("{}. Or the peer needs an upgrade: {}",
                                             refusal.message(), kNoX25519Here)};
    }
    return std::make_shared<PskDialler>(shared_, context_,
                                        PskRefusals{refusals_.count + 1, key_, std::move(refusal)});
  }

 private:
  AuthStep take_turn(unsigned turn, Bytes payload, bool peer_done) override {
    if (turn == 0 && !peer_done) {
      return first_request();
    }
    if (turn <= kLastHandshakeTurn && !peer_done && !tls_.finished()) {
      Result<std::string> flight = tls_.advance(payload);
      return flight && (tls_.finished() || turn < kLastHandshakeTurn)
                 ? AuthStep{.payload = *std::move(flight)}
                 : unproven(flight ? "it stalls" : flight.error().message());
    }
    if (peer_done && tls_.finished()) {
      Result<std::string> name = tls_.open(payload, kMaxAuthNameBytes);
      return name ? conclude(*std::move(name), {}) : unproven(name.error().message());
    }
    return unproven("it left out or added a step");
  }

  AuthStep first_request() {
    if (refusals_.count >= kMaxPskAttempts) {
      return {.error = refusals_.last_reason};
    }
    const Result<KeyEntry> keys = shared_->keyring->find(context_.own_name);
    if (!keys) {
      return {.error = keys.error()};
    }
    // A refused key may have been retired while our request was on its way. Or the peer is of
    // release 0.1, which accepts only one key of the two.
    const std::optional<Key> key =
        keys->current() == refusals_.last_key ? keys->second() : keys->current();
    if (!key) {
      return {.error = refusals_.last_reason};
    }
    key_ = *key;
    if (Error error = tls_.start_client(shared_->tls, context_.own_name, key_.secret)) {
      return {.error = std::move(error)};
    }
    Result<std::string> flight = tls_.advance({});
    return flight ? AuthStep{.payload = *std::move(flight)} : AuthStep{.error = flight.error()};
  }

  AuthStep unproven(std::string_view reason) const {
    return denied(
        fmt::format("the peer did not prove that it holds the key of {} ({}); check "
                    "that the address is the right daemon's",
                    context_.own_name, reason));
  }

  const PskRefusals refusals_;
  Key key_;
};

class PskAttempt final : public RetriableExchange {
 public:
  PskAttempt(std::shared_ptr<KeyringFile> keyring, std::shared_ptr<PskDialler> dialler)
      : keyring_(std::move(keyring)),
        dialler_(std::move(dialler)),
        exchange_(with_current_keys(keyring_, dialler_)) {}

  void step(Bytes payload, bool peer_done, Reply reply) override {
    exchange_->step(payload, peer_done, std::move(reply));
  }

  std::unique_ptr<AuthExchange> retry(Error refusal) const override {
    return std::make_unique<PskAttempt>(keyring_, dialler_->next_attempt(std::move(refusal)));
  }

 private:
  std::shared_ptr<KeyringFile> keyring_;
  std::shared_ptr<PskDialler> dialler_;
  std::unique_ptr<AuthExchange> exchange_;
};

class PskAcceptor final : public PskExchange {
 public:
  using PskExchange::PskExchange;

 private:
  AuthStep take_turn(unsigned turn, Bytes payload, bool /*peer_done*/) override {
    if (turn == 0) {
      return check_first_request(payload);
    }
    if (turn > kLastHandshakeTurn || !request_accepted_ || tls_.finished()) {
      return unfinished();
    }
    Result<std::string> flight = tls_.advance(payload);
    if (!flight || !tls_.finished()) {
      return flight && turn < kLastHandshakeTurn ? AuthStep{.payload = *std::move(flight)}
                                                 : unfinished();
    }
    Result<std::string> own_name = tls_.seal(context_.own_name);
    return own_name ? conclude(claimed_name_, *std::move(own_name))
                    : AuthStep{.error = own_name.error()};
  }

  AuthStep unfinished() const {
    return denied(
        fmt::format("the peer began as {} but could not finish; it may be replaying "
                    "another's handshake",
                    printable(claimed_name_)));
  }

  AuthStep check_first_request(Bytes payload) {
    if (Error error = tls_.start_server(shared_->tls,
                                        [this](std::string_view name) { return key_of(name); })) {
      return {.error = std::move(error)};
    }
    Result<std::string> flight = tls_.advance(payload);
    // A request does not say which of a name's keys it proves, and OpenSSL tries only one. A name
    // with no second key has the decoy, so that every refusal takes the same time.
    if (Secret second = std::exchange(second_key_, {});
        flight.error().code() == Errc::permission_denied && !second.empty()) {
      if (Error error = tls_.start_server(
              shared_->tls, [key = std::move(second)](std::string_view /*name*/) { return key; })) {
        return {.error = std::move(error)};
      }
      flight = tls_.advance(payload);
    }
    if (unknown_name_) {
      return {.error = unknown_name_};
    }
    if (flight.error().code() == Errc::not_supported) {
      return denied(shared_->tls.has_x25519
                        ? "the peer offers neither X25519 nor P-256 for method psk"
                        : fmt::format("the peer does not offer P-256 for method psk, so upgrade "
                                      "it: {}",
                                      kNoX25519Here));
    }
    if (!flight && claimed_name_.empty()) {
      return denied("the peer's request for method psk is not valid: " + flight.error().message());
    }
    if (!flight) {
      return denied(fmt::format("the peer has the wrong key for {} ({}); give it the one in {}",
                                claimed_name_, flight.error().message(),
                                printable(shared_->keyring->path())));
    }
    request_accepted_ = true;
    return {.payload = *std::move(flight)};
  }

  Secret key_of(std::string_view name) {
    // One byte more than any known name has, so that cutting cannot make it match.
    claimed_name_ = name.substr(0, kMaxAuthNameBytes + 1);
    // Both keys come from one look, since a switch between two looks would hide one of them.
    const Result<KeyEntry> keys = shared_->keyring->find(claimed_name_);
    unknown_name_ = keys.error();
    const std::optional<Key> second = keys ? keys->second() : std::nullopt;
    second_key_ = second ? second->secret : shared_->decoy;
    return keys ? keys->secret : shared_->decoy;
  }

  std::string claimed_name_;
  Secret second_key_;
  Error unknown_name_;
  bool request_accepted_ = false;
};

class PskMethod final : public AuthMethod {
 public:
  explicit PskMethod(PskShared shared) : shared_(std::make_shared<PskShared>(std::move(shared))) {}

  uint32_t id() const override { return kAuthPsk; }
  std::string name() const override { return "psk"; }
  bool supports_secure_mode() const override { return true; }

  std::unique_ptr<AuthExchange> dial(const AuthContext& context) override {
    return std::make_unique<PskAttempt>(
        shared_->keyring, std::make_shared<PskDialler>(shared_, context, PskRefusals{}));
  }
  std::unique_ptr<AuthExchange> accept(const AuthContext& context) override {
    return with_current_keys(shared_->keyring, std::make_shared<PskAcceptor>(shared_, context));
  }

 private:
  std::shared_ptr<const PskShared> shared_;
};

}  // namespace

Result<std::shared_ptr<AuthMethod>> make_psk_method(std::shared_ptr<KeyringFile> keyring) {
  Result<PskTls::Context> tls = PskTls::make_context();
  Result<Secret> decoy = random_secret(kAesKeyBytes);
  if (!tls || !decoy) {
    return tls ? decoy.error() : tls.error();
  }
  return {std::make_shared<PskMethod>(
      PskShared{std::move(keyring), *std::move(tls), *std::move(decoy)})};
}

}  // namespace msgr
