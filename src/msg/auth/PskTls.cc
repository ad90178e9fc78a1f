#include "msg/auth/PskTls.h"

#include <array>
#include <utility>

namespace msgr {
namespace {

/// Several times the largest honest flight, and a bound on what a stranger makes OpenSSL parse.
constexpr size_t kMaxFlightBytes = 4096;

constexpr const char* kCipherSuite = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> kCipherSuiteId = {0x13, 0x01};

/// The form in which OpenSSL takes an external key. Null on failure.
SSL_SESSION* session_for_key(SSL* ssl, const Secret& key) {
  OpenSslOwner<SSL_SESSION, SSL_SESSION_free> session(SSL_SESSION_new());
  const SSL_CIPHER* cipher = SSL_CIPHER_find(ssl, kCipherSuiteId.data());
  const bool made = session && cipher != nullptr && !key.empty() &&
                    SSL_SESSION_set1_master_key(session.get(), octets(key.bytes()), key.size()) &&
                    SSL_SESSION_set_cipher(session.get(), cipher) &&
                    SSL_SESSION_set_protocol_version(session.get(), TLS1_3_VERSION);
  return made ? session.release() : nullptr;
}

Error tls_refusal() {
  const unsigned long first = ERR_peek_error();
  const bool no_group =
      ERR_GET_LIB(first) == ERR_LIB_SSL && (ERR_GET_REASON(first) == SSL_R_NO_SUITABLE_KEY_SHARE ||
                                            ERR_GET_REASON(first) == SSL_R_NO_SHARED_GROUPS);
  return {no_group ? Errc::not_supported : Errc::permission_denied, take_openssl_reason()};
}

/// OpenSSL refuses the whole list if its providers lack one of the groups.
bool try_groups(SSL_CTX* context, const char* list) {
  ERR_set_mark();
  const bool taken = SSL_CTX_set1_groups_list(context, list) == 1;
  ERR_pop_to_mark();
  return taken;
}

}  // namespace

Result<PskTls::Context> PskTls::make_context() {
  const OpenSslUse use;
  if (!use) {
    return OpenSslUse::refusal();
  }
  Context context{.ssl = {SSL_CTX_new(TLS_method()), FreeWith<SSL_CTX_free>()}};
  SSL_CTX* raw = context.ssl.get();
  if (raw == nullptr || !SSL_CTX_set_min_proto_version(raw, TLS1_3_VERSION) ||
      !SSL_CTX_set_max_proto_version(raw, TLS1_3_VERSION) ||
      !SSL_CTX_set_ciphersuites(raw, kCipherSuite) || !SSL_CTX_set_num_tickets(raw, 0)) {
    return openssl_error("cannot set up TLS 1.3 for method psk");
  }
  // A dialler sends a key share for the first group only, and release 0.1 takes only X25519.
  context.has_x25519 = try_groups(raw, "X25519:P-256") || try_groups(raw, "X25519");
  if (!context.has_x25519 && !try_groups(raw, "P-256")) {
    return Error(Errc::not_supported,
                 "method psk needs X25519 or P-256, and OpenSSL offers neither; check the "
                 "providers in openssl.cnf");
  }
  // openssl.cnf may have allowed a handshake with no key exchange, and so no forward secrecy.
  SSL_CTX_clear_options(raw, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  SSL_CTX_set_options(raw, SSL_OP_NO_TICKET);
  SSL_CTX_set_mode(raw, SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_session_cache_mode(raw, SSL_SESS_CACHE_OFF);
  return context;
}

Error PskTls::start(const Context& context) {
  ssl_.reset(SSL_new(context.ssl.get()));
  if (ssl_) {
    SSL_set_bio(ssl_.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  }
  if (!ssl_ || SSL_get_rbio(ssl_.get()) == nullptr || SSL_get_wbio(ssl_.get()) == nullptr ||
      !SSL_set_app_data(ssl_.get(), this)) {
    return openssl_error("cannot start a handshake");
  }
  return {};
}

Error PskTls::start_client(const Context& context, std::string identity, Secret key) {
  if (Error error = start(context)) {
    return error;
  }
  identity_ = std::move(identity);
  key_ = std::move(key);
  SSL_set_psk_use_session_callback(ssl_.get(), use_session);
  // Nothing is trusted, so a server that answers with a certificate fails.
  SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
  SSL_set_connect_state(ssl_.get());
  return {};
}

Error PskTls::start_server(const Context& context, KeyFinder find_key) {
  if (Error error = start(context)) {
    return error;
  }
  find_key_ = std::move(find_key);
  SSL_set_psk_find_session_callback(ssl_.get(), find_session);
  SSL_set_accept_state(ssl_.get());
  return {};
}

int PskTls::use_session(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
                        size_t* identity_size, SSL_SESSION** session) {
  auto& self = *static_cast<PskTls*>(SSL_get_app_data(ssl));
  *identity = octets(as_bytes(self.identity_));
  *identity_size = self.identity_.size();
  *session = session_for_key(ssl, self.key_);
  return *session != nullptr ? 1 : 0;
}

int PskTls::find_session(SSL* ssl, const unsigned char* identity, size_t identity_size,
                         SSL_SESSION** session) {
  auto& self = *static_cast<PskTls*>(SSL_get_app_data(ssl));
  *session = nullptr;
  const std::string_view name(reinterpret_cast<const char*>(identity), identity_size);
  try {
    if (const KeyFinder find_key = std::exchange(self.find_key_, {})) {
      self.identity_ = name;
      self.key_ = find_key(name);
    }
    // The ClientHello that follows a HelloRetryRequest must not change the name.
    if (name == self.identity_) {
      *session = session_for_key(ssl, self.key_);
    }
  } catch (const std::bad_alloc&) {  // It must not unwind through C.
    return 0;
  }
  return *session != nullptr ? 1 : 0;
}

Result<std::string> PskTls::advance(Bytes flight) {
  if (!feed(flight)) {
    return tls_refusal();
  }
  const int result = SSL_do_handshake(ssl_.get());
  if (result != 1 && SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_READ) {
    return tls_refusal();
  }
  std::string output = take_output();
  // Only the end tells whether the key was used: OpenSSL forgets that at a HelloRetryRequest,
  // though it has checked the first ClientHello's proof by then.
  const bool in_order = result == 1 ? finished() : !key_.empty() && !output.empty();
  if (has_unread_input() || !in_order) {
    return tls_refusal();
  }
  return output;
}

bool PskTls::finished() const {
  return ssl_ && SSL_is_init_finished(ssl_.get()) == 1 && SSL_session_reused(ssl_.get()) == 1;
}

Result<std::string> PskTls::seal(std::string_view text) {
  size_t written = 0;
  if (SSL_write_ex(ssl_.get(), text.data(), text.size(), &written) != 1) {
    return openssl_error("cannot encrypt");
  }
  return take_output();
}

Result<std::string> PskTls::open(Bytes record, size_t max_bytes) {
  std::string text(max_bytes, '\0');
  size_t size = 0;
  if (!feed(record) || SSL_read_ex(ssl_.get(), text.data(), text.size(), &size) != 1 ||
      has_unread_input()) {
    return tls_refusal();
  }
  text.resize(size);
  return text;
}

Result<Secret> PskTls::export_secret(std::string_view label, size_t size) {
  Secret secret(size);
  if (SSL_export_keying_material(ssl_.get(), octets(secret.mutable_bytes()), size, label.data(),
                                 label.size(), nullptr, 0, 0) != 1) {
    return openssl_error("cannot derive the connection's keys");
  }
  return secret;
}

bool PskTls::feed(Bytes bytes) {
  ERR_clear_error();  // SSL_get_error() would take an older error for ours.
  size_t written = 0;
  return bytes.empty() ||
         (bytes.size() <= kMaxFlightBytes &&
          BIO_write_ex(SSL_get_rbio(ssl_.get()), bytes.data(), bytes.size(), &written) == 1);
}

bool PskTls::has_unread_input() const {
  return BIO_ctrl_pending(SSL_get_rbio(ssl_.get())) > 0 || SSL_pending(ssl_.get()) > 0;
}

std::string PskTls::take_output() {
  BIO* sink = SSL_get_wbio(ssl_.get());
  std::string output(BIO_ctrl_pending(sink), '\0');
  size_t size = 0;
  BIO_read_ex(sink, output.data(), output.size(), &size);
  output.resize(size);
  return output;
}

}  // namespace msgr
