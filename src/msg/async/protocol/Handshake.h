#pragma once

#include <optional>
#include <string>

#include "msg/async/protocol/ControlFrames.h"
#include "msg/async/protocol/FrameReader.h"
#include "msg/auth/AuthRegistry.h"

namespace msgr::protocol {

enum class Role { dialler, acceptor };

/// What the handshake has found out about the other end of a socket.
struct Greeting {
  uint64_t banner_features = 0;  ///< Those that both offer.
  EntityType peer_type = EntityType::any;
  Address seen_as{};  ///< Our address, as the peer has it.
  std::string authenticated_name{};
  ConnectionMode mode = ConnectionMode::crc;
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

  /// The caller runs `exchange->step()`, reads nothing meanwhile, and brings the answer to
  /// on_auth_step().
  struct AuthCall {
    AuthExchange* exchange = nullptr;
    std::string payload{};
    bool peer_done = false;
  };

  /// Writes the banner.
  Handshake(const Setup& setup, const AuthRegistry& auth, FrameReader& reader, FrameWriter& writer);

  /// Must see every byte that the reader consumes, before the event that they end in.
  Error on_bytes(Bytes bytes);
  Error on_banner(const Banner& banner);
  Error on_frame(Tag tag, Bytes payload);
  Error on_auth_step(AuthStep step);

  std::optional<AuthCall> take_auth_call() { return std::exchange(auth_call_, std::nullopt); }
  /// Why an acceptor last turned down the peer's credentials, for the log.
  Error take_rejection() { return std::exchange(rejection_, {}); }

  bool done() const { return stage_ == Stage::done; }
  const Greeting& greeting() const { return greeting_; }

 private:
  enum class Stage { banner, hello, auth_request, auth_frame, auth_step, signature, done };

  Error on_hello(const Hello& hello);
  Error on_signature(Bytes signature);
  Error finish_auth(AuthStep step);
  void call_auth(std::string payload, bool peer_done);
  AuthContext auth_context() const;
  std::vector<ConnectionMode> modes_for(const AuthMethod& method) const;

  // The two roles' halves of authentication are in HandshakeAuth.cc.
  bool try_next_method(const AuthBadMethod* refusal);
  Error on_dialler_frame(Tag tag, Bytes payload);
  Error on_bad_method(const AuthBadMethod& refusal);
  Error on_dialler_step(AuthStep step);

  Error on_auth_request(AuthRequest& request);
  Error on_acceptor_step(AuthStep step);
  Error reject(Error reason, int error_number);

  template <typename Frame>
  void send(Frame frame) {
    const uint64_t before = writer_.total_bytes();
    write(writer_, std::move(frame));
    record_sent(before);
  }
  void record_sent(uint64_t since);

  const Setup setup_;
  const AuthRegistry& auth_;
  FrameReader& reader_;
  FrameWriter& writer_;

  Stage stage_ = Stage::banner;
  Greeting greeting_;
  // What the signatures cover. The key comes last, so the bytes must be kept.
  std::string sent_;
  std::string received_;
  std::string expected_signature_;

  AuthChoices choices_;
  size_t next_method_ = 0;
  std::shared_ptr<AuthMethod> method_;
  uint32_t method_id_ = 0;
  std::unique_ptr<AuthExchange> exchange_;
  std::optional<AuthCall> auth_call_;
  bool request_sent_ = false;
  bool peer_done_ = false;
  std::optional<AuthStep> finished_early_;  // A dialler's last step, until AUTH_DONE comes.
  unsigned auth_frames_ = 0;
  Error rejection_;
};

}  // namespace msgr::protocol
