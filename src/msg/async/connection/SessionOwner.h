#pragma once

#include "msg/async/link/Greeter.h"

namespace msgr {

/// What the Dialler, the Acceptor and the ReadyLink tell their connection, on its worker.
class SessionOwner {
 public:
  virtual ~SessionOwner() = default;

  /// A peer that was dialled as `any` has shown its type.
  virtual void on_peer_type(EntityType type) = 0;
  virtual void on_peer_restarted(bool discard_queue) = 0;
  /// The peer resumes the session, and has the messages up to `seq`.
  virtual void on_resumed(uint64_t seq) = 0;
  /// `peer` has the fields that the session's idents settled. The link stays the caller's until it
  /// is moved from, so running out of memory before that still fails it.
  virtual void on_link_ready(LinkPtr&& link, const ConnectionInfo& peer, uint64_t socket_id) = 0;
  /// Drop any other socket, call Acceptor::accept(), and take this one.
  virtual void adopt(const IncomingDial& incoming, bool peer_restarted) = 0;
  /// The request names our own addresses, so it may be our own dial.
  virtual void on_own_request(const IncomingDial& incoming) = 0;
  /// Both ends dial at once and ours wins, so the peer now waits for it.
  virtual void on_race_won() = 0;
  virtual void on_better_path() = 0;
  /// Answer with ReadyLink::confirm_leaving().
  virtual void on_peer_leaving() = 0;

  // In each of the rest, the owner closes the Dialler and the ReadyLink.
  virtual void on_race_lost() = 0;
  virtual void on_link_lost(const Error& reason, bool hopeless) = 0;
  virtual void on_probe_answered() = 0;
  virtual void reset(const Error& reason) = 0;
};

}  // namespace msgr
