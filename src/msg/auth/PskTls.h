#pragma once

#include <openssl/ssl.h>

#include <functional>
#include <string>

#include "msg/auth/Auth.h"
#include "msg/auth/OpenSsl.h"

namespace msgr {

/// One end of a TLS 1.3 handshake with an external pre-shared key and X25519 or P-256, on bytes in
/// memory. It has no certificates, tickets or early data. Each flight (the records that one end
/// sends in one go) must arrive whole. Hold an OpenSslUse around every call on an object.
class PskTls {
 public:
  struct Context {
    std::shared_ptr<SSL_CTX> ssl;
    /// False if OpenSSL withholds it, as in FIPS mode. That leaves P-256.
    bool has_x25519 = true;
  };
  using KeyFinder = std::function<Secret(std::string_view identity)>;

  /// The settings, which any number of handshakes on any threads may share.
  static Result<Context> make_context();

  PskTls() = default;
  PskTls(const PskTls&) = delete;  // OpenSSL holds its address.
  PskTls& operator=(const PskTls&) = delete;

  Error start_client(const Context& context, std::string identity, Secret key);
  /// `find_key` is asked once, within the first advance().
  Error start_server(const Context& context, KeyFinder find_key);

  /// Takes the peer's flight and returns ours. The error is OpenSSL's bare reason. Its code is
  /// Errc::not_supported if the ends have no group in common.
  Result<std::string> advance(Bytes flight);
  /// True once both ends have proved that they hold the key.
  bool finished() const;

  // Once finished:
  Result<std::string> seal(std::string_view text);
  Result<std::string> open(Bytes record, size_t max_bytes);
  Result<Secret> export_secret(std::string_view label, size_t size);

 private:
  static int use_session(SSL* ssl, const EVP_MD* digest, const unsigned char** identity,
                         size_t* identity_size, SSL_SESSION** session);
  static int find_session(SSL* ssl, const unsigned char* identity, size_t identity_size,
                          SSL_SESSION** session);

  Error start(const Context& context);
  bool feed(Bytes bytes);
  bool has_unread_input() const;
  std::string take_output();

  OpenSslOwner<SSL, SSL_free> ssl_;
  std::string identity_;
  Secret key_;  ///< OpenSSL asks for it a second time after a HelloRetryRequest.
  KeyFinder find_key_;
};

}  // namespace msgr
