#pragma once

#include <optional>
#include <utility>
#include <variant>

#include "msg/Policy.h"
#include "msg/async/protocol/ControlFrames.h"

namespace msgr::protocol {

/// What a dialler asks for once it has authenticated.
using Request = std::variant<ClientIdent, Reconnect>;

const AddressList& addresses_of(const Request& request);
/// A number by which both ends can tell the socket that carried `request` from any other.
uint64_t socket_id_of(const Request& request);

/// The ways to turn a request down. The socket stays open for another.
using Refusal = std::variant<Wait, Reset, Retry, RetryGlobal, MissingFeatures>;

/// The existing session's answer to a peer's request.
struct Verdict {
  enum class Action {
    adopt,    ///< Drop the current socket, and take the new one.
    replace,  ///< End this session; the request makes a new one.
    refuse,   ///< Send `refusal`.
    drop,     ///< The request is stale: close its socket.
  };

  Action action = Action::adopt;
  Refusal refusal{};
  bool peer_restarted = false;    ///< With adopt.
  bool abandon_own_dial = false;  ///< With refuse.
};

/// What to do when the socket is lost.
enum class Recovery { close, standby, redial, back_off };

/// The identity and numbering that two ends share across sockets, and the rules for making,
/// resuming and losing them. docs/wire.md says where the rules go beyond Ceph's, and why.
class Session {
 public:
  explicit Session(const Policy& policy) : policy_(policy), lossy_(policy.lossy) {}

  const Policy& policy() const { return policy_; }
  bool lossy() const { return lossy_; }
  /// An ident has been answered, by either end, and not reset since.
  bool established() const { return server_cookie_ != 0; }
  /// The client cookie and the server cookie. Both ends give them in this order.
  std::pair<uint64_t, uint64_t> cookies() const { return {client_cookie_, server_cookie_}; }
  uint64_t last_received() const { return last_received_; }

  /// False while we cannot tell whether the dialler has heard that its session was accepted. No
  /// message is written until then, so the session can lose a race without a loss or a duplicate.
  bool may_write() const { return confirmed_ || lossy_ || policy_.server; }
  /// Any frame after the handshake proves that the peer knows of the session.
  void confirm() { confirmed_ = true; }
  /// Notes a message, and returns false if it is a duplicate.
  bool receive(uint64_t seq);
  /// For a `seq` that is above last_received().
  void receive_new(uint64_t seq) { last_received_ = seq; }

  // Dialling. `now` is a tick of the messenger's counter, which only grows.

  /// The caller fills in the ident's addresses, target and number. `random` seeds a cookie.
  Request make_request(ClientIdent ident, uint64_t now, uint64_t random);
  /// Whether `tag` may answer the outstanding request.
  bool expects(Tag tag) const;
  void on_server_ident(const Identity& identity, uint64_t now);
  void on_reconnect_ok();
  void on_retry(uint64_t connect_seq) { connect_seq_ = connect_seq; }
  void on_retry_global(uint64_t global_seq) { global_seq_floor_ = global_seq; }
  /// Returns whether the peer has lost a session that it knew.
  bool on_reset();

  // Accepting. `accepted_at` is the tick at which the request's socket was accepted.

  /// `own` are the addresses in our outstanding request, if there is one. Both lists are as they
  /// went over the wire, so that both ends of a race order the same pair.
  Verdict judge(const Request& request, const AddressList& own, uint64_t accepted_at) const;
  /// Returns our identity, for the answer.
  Identity accept(const ClientIdent& ident, int64_t own_number, uint64_t now, uint64_t random);
  void accept(const Reconnect& reconnect);

  struct Fault {
    bool was_ready = false;
    bool has_work = false;  ///< Something waits to be sent.
    bool told_to_wait = false;
    bool can_dial = true;
  };
  Recovery on_fault(const Fault& fault);

 private:
  enum class Outstanding { nothing, ident, reconnect };

  Verdict judge_ident(const ClientIdent& ident, bool own_dial_wins, uint64_t accepted_at) const;
  Verdict judge_reconnect(const Reconnect& reconnect, bool own_dial_wins) const;
  uint64_t next_global_seq(uint64_t now);
  Identity own_identity(int64_t number, uint64_t cookie, uint64_t now);

  Policy policy_;
  bool lossy_;
  bool confirmed_ = false;
  Outstanding outstanding_ = Outstanding::nothing;

  uint64_t client_cookie_ = 0;
  uint64_t server_cookie_ = 0;
  uint64_t connect_seq_ = 0;
  std::optional<uint64_t> won_connect_seq_;
  uint64_t last_received_ = 0;
  uint64_t global_seq_floor_ = 0;
  uint64_t peer_global_seq_ = 0;
  uint64_t established_at_ = 0;
};

}  // namespace msgr::protocol
