#pragma once

#include <optional>
#include <string>
#include <utility>

#include "msg/async/protocol/ControlFrames.h"
#include "msg/auth/AuthRegistry.h"

namespace msgr::protocol {

enum class Role { dialler, acceptor };

/// The middle of the handshake, in either role: agrees on a method and a mode, and carries the
/// method's exchange in AUTH frames. An error ends it.
class AuthNegotiation {
 public:
  /// Asks the caller to run `exchange->step()` and pass the answer to on_step(). The caller reads
  /// no frame in between.
  struct Call {
    AuthExchange* exchange = nullptr;
    std::string payload{};
    bool peer_done = false;
  };

  AuthNegotiation(Role role, EntityType own_type, const AuthRegistry& auth, FrameWriter& writer)
      : role_(role), auth_(auth), writer_(writer), own_type_(own_type) {}

  Error start(EntityType peer_type);
  Error on_frame(Tag tag, Bytes payload);
  Error on_step(AuthStep step);

  std::optional<Call> take_call() { return std::exchange(call_, std::nullopt); }
  /// Why the acceptor last turned the peer down. While the peer is likely to go on with cephx, as
  /// it does at each dial, this is empty unless the handshake is `over`.
  Error take_rejection(bool over) {
    return over || !expects_ticket_ ? std::exchange(rejection_, {}) : Error();
  }
  /// The exchange's last step, with the keys, once both ends have finished.
  std::optional<AuthStep> take_result() { return std::exchange(result_, std::nullopt); }
  ConnectionMode mode() const { return mode_; }
  std::string method_name() const { return method_->name(); }

 private:
  enum class Awaiting { request, frame, step, nothing };

  void call(std::string payload, bool peer_done);
  Error finish(AuthStep step);
  AuthContext context() const { return {own_type_, auth_.own_name(), peer_type_, mode_}; }
  std::vector<ConnectionMode> modes_for(const AuthMethod& method) const;

  bool try_next_method();
  Error give_up_method(const Error& reason);
  std::string remedy() const;
  Error on_dialler_frame(Tag tag, Bytes payload);
  Error on_bad_method(const AuthBadMethod& refusal);
  Error on_dialler_step(AuthStep step);

  Error on_request(AuthRequest& request);
  Error on_acceptor_step(AuthStep step);
  Error reject(Error reason, int error_number);

  const Role role_;
  const AuthRegistry& auth_;
  FrameWriter& writer_;
  const EntityType own_type_;
  EntityType peer_type_ = EntityType::any;
  ConnectionMode mode_ = ConnectionMode::crc;

  Awaiting awaiting_ = Awaiting::request;
  unsigned frames_ = 0;
  AuthChoices choices_;
  std::shared_ptr<AuthMethod> method_;
  std::unique_ptr<AuthExchange> exchange_;
  std::optional<Call> call_;
  std::optional<AuthStep> result_;

  // The dialler's.
  size_t next_method_ = 0;
  bool request_sent_ = false;
  bool peer_done_ = false;
  bool key_refused_ = false;  // Under the present method.
  /// The methods that are still worth a try, once the peer has listed its own.
  std::optional<std::vector<uint32_t>> peer_methods_;
  Error earlier_failure_;                   // Of a method that was given up for another.
  std::optional<AuthStep> finished_early_;  // Its last step, kept until AUTH_DONE comes.

  // The acceptor's.
  uint32_t requested_method_ = 0;
  Error rejection_;
  bool expects_ticket_ = false;
};

}  // namespace msgr::protocol
