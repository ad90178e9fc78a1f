#pragma once

#include <variant>

#include "msg/async/connection/SessionParties.h"
#include "msg/async/connection/Status.h"
#include "msg/async/link/Greeter.h"

namespace msgr {

/// Judges a socket that a connection's peer has dialled, and accepts its request for the session.
/// The connection's worker owns it.
class Acceptor {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    /// A peer that was dialled as `any` has shown its type.
    virtual void on_peer_type(EntityType type) = 0;
    /// The request names our own addresses, so it may be our own dial.
    virtual void on_own_request(const IncomingDial& incoming) = 0;
    /// Both ends dial at once. If ours wins, the peer now waits for it.
    virtual void on_race_won() = 0;
    virtual void on_race_lost() = 0;
    /// Drop any other socket, call accept(), and take this one.
    virtual void adopt(const IncomingDial& incoming, bool peer_restarted) = 0;
    virtual void reset(const Error& reason) = 0;
  };

  using Answer = std::variant<protocol::ServerIdent, protocol::ReconnectOk>;

  Acceptor(Owner& owner, MessengerCore& core, Status& status, protocol::Session& session,
           SessionParties& parties)
      : owner_(owner), core_(core), status_(status), session_(session), parties_(parties) {}

  /// Has the owner adopt the socket, or else answers its Greeter.
  void judge(const IncomingDial& incoming, bool is_loopback);
  /// Makes or resumes the session, and returns the frame that tells the peer.
  Answer accept(const IncomingDial& incoming, uint64_t random);

 private:
  bool gives_way_to(const ConnectionInfo& peer) const;
  void give_way(const IncomingDial& incoming, std::string why);

  Owner& owner_;
  MessengerCore& core_;
  Status& status_;
  protocol::Session& session_;
  SessionParties& parties_;
};

}  // namespace msgr
