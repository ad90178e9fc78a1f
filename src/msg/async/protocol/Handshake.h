#pragma once

#include <optional>
#include <string>

#include "msg/async/protocol/AuthNegotiation.h"
#include "msg/async/protocol/FrameReader.h"

namespace msgr::protocol {

/// What the handshake has found out about the other end of a socket.
struct Greeting {
  uint64_t banner_features = 0;  ///< Those that both offer.
  bool peer_is_ceph = false;     ///< It lacks a bit that every release of msgr offers.
  EntityType peer_type = EntityType::any;
  Address seen_as{};  ///< Our address, as the peer has it.
  std::string authenticated_name{};
  ConnectionMode mode = ConnectionMode::crc;
  std::string auth_method{};
  // As in AuthStep.
  uint64_t peer_global_id = 0;
  std::string peer_caps{};
  std::optional<int64_t> own_number{};
};

/// A socket's first phase, in either role: banner, HELLO, authentication and signature. It writes
/// to the writer and switches the reader and the writer to the agreed mode. An error ends it.
class Handshake {
 public:
  struct Setup {
    Role role = Role::dialler;
    EntityType own_type = EntityType::client;
    EntityType expected_type = EntityType::any;
    Address peer_address{};
    uint64_t banner_features = kRevision1;
    size_t max_frame_bytes = 0;
  };

  using AuthCall = AuthNegotiation::Call;

  /// Writes the banner, which must be the first bytes of `writer`.
  Handshake(const Setup& setup, const AuthRegistry& auth, FrameReader& reader, FrameWriter& writer);

  /// Pass every byte that the reader consumes, before passing the banner or frame that it is in.
  Error on_bytes(Bytes bytes);
  Error on_banner(const Banner& banner);
  Error on_frame(Tag tag, Bytes payload);
  Error on_auth_step(AuthStep step);
  /// Frees the peer's bytes, without which the handshake cannot finish.
  void drop_transcript() { std::string().swap(received_); }

  std::optional<AuthCall> take_auth_call() { return auth_.take_call(); }
  /// Why an acceptor last turned down the peer's credentials, for the log.
  Error take_rejection(bool over) { return auth_.take_rejection(over); }

  bool done() const { return stage_ == Stage::done; }
  const Greeting& greeting() const { return greeting_; }

 private:
  enum class Stage { banner, hello, auth, signature, done };

  Error on_hello(const HelloFrame& hello);
  Error after_auth(Error error);
  Error send_signature(AuthStep step);
  Error on_signature(Bytes signature);
  void record_sent();

  const Setup setup_;
  FrameReader& reader_;
  FrameWriter& writer_;
  AuthNegotiation auth_;

  Stage stage_ = Stage::banner;
  Greeting greeting_;
  // The bytes that the signatures cover. They are kept because the key is known only at the end.
  std::string sent_;
  std::string received_;
  std::string expected_signature_;
};

}  // namespace msgr::protocol
