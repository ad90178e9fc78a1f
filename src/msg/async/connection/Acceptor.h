#pragma once

#include <variant>

#include "msg/async/connection/SessionOwner.h"
#include "msg/async/connection/SessionParties.h"
#include "msg/async/connection/Status.h"
#include "msg/async/link/Greeter.h"

namespace msgr {

/// Judges a socket that a connection's peer has dialled, and accepts its request for the session.
/// The connection's worker owns it.
class Acceptor {
 public:
  using Answer = std::variant<protocol::ServerIdent, protocol::ReconnectOk>;

  Acceptor(SessionOwner& owner, MessengerCore& core, Status& status, protocol::Session& session,
           SessionParties& parties)
      : owner_(owner), core_(core), status_(status), session_(session), parties_(parties) {}

  /// Has the owner adopt the socket, or else answers its Greeter.
  void judge(const IncomingDial& incoming, bool is_loopback);
  /// Makes or resumes the session, and returns the frame that tells the peer.
  Answer accept(const IncomingDial& incoming, uint64_t random);

 private:
  bool gives_way_to(const ConnectionInfo& peer) const;
  void give_way(const IncomingDial& incoming, std::string why);

  SessionOwner& owner_;
  MessengerCore& core_;
  Status& status_;
  protocol::Session& session_;
  SessionParties& parties_;
};

}  // namespace msgr
