#include "Replicas.h"

namespace objectstore {

Replicas::Replicas(msgr::Messenger& cluster, const std::vector<msgr::Address>& addresses)
    : cluster_(cluster) {
  for (const msgr::Address& address : addresses) {
    if (std::ranges::count(addresses, address) > 1) {
      throw std::runtime_error("the replica " + address.to_string() + " is named twice");
    }
    peers_.push_back({address});
  }
  on_fast<Reply>([this](const Reply& reply, msgr::MessagePtr message) {
    with_peer(message->connection(), [&](Peer& peer) { peer.finish(message->tid, reply.error); });
  });
}

void Replicas::forward(const std::shared_ptr<Op>& op) {
  const std::lock_guard lock(mutex_);
  ++last_tid_;
  for (Peer& peer : peers_) {
    if (!peer.connection) {
      peer.connection = cluster_.connect_to(msgr::EntityType::osd, peer.address);
      peer.session = peer.connection->session();
    }
    peer.unanswered[last_tid_] = op;
    peer.send_more();
  }
}

void Replicas::ms_handle_send_room(const msgr::ConnectionRef& connection) {
  with_peer(connection, [](Peer& peer) { peer.send_more(); });
}

/// The replica's messenger may have acknowledged updates that never reached its disk.
void Replicas::ms_handle_remote_reset(const msgr::ConnectionRef& connection) {
  with_peer(connection, [&](Peer& peer) {
    if (const msgr::SessionId now = connection->session(); now != peer.session) {
      peer.session = now;
      peer.restart_tid = std::max(peer.restart_tid, std::exchange(peer.sent_tid, 0));
      peer.send_more();
    }
  });
}

/// Redialling cannot help, as after a refused key. The next update tries afresh.
void Replicas::ms_handle_reset(const msgr::ConnectionRef& connection, const msgr::Error& reason) {
  with_peer(connection, [&](Peer& peer) {
    peer.connection = nullptr;
    while (!peer.unanswered.empty()) {
      peer.fail(peer.unanswered.begin()->first, reason);
    }
  });
}

void Replicas::with_peer(const msgr::ConnectionRef& connection,
                         const msgr::Callback<void(Peer&)>& action) {
  const std::lock_guard lock(mutex_);
  if (const auto peer = std::ranges::find(peers_, connection, &Peer::connection);
      peer != peers_.end()) {
    action(*peer);
  }
}

void Replicas::Peer::send_more() {
  for (auto next = unanswered.upper_bound(sent_tid); next != unanswered.end();) {
    const auto [tid, op] = *next++;
    Update update = op->update();
    update.resent = tid <= restart_tid;
    // The data section shares the buffer that the client's bytes arrived in.
    msgr::MessagePtr message = msgr::make_message(update, op->data());
    message->tid = tid;
    // Tied to the session, it cannot reach a restarted replica ahead of those to be resent.
    const msgr::SendResult sent =
        connection->send_message(std::move(message), {.session = session});
    if (sent.error.code() == msgr::Errc::queue_full) {
      return;  // Until ms_handle_send_room().
    }
    sent_tid = tid;
    if (!sent) {
      fail(tid, sent.error);
    }
  }
}

void Replicas::Peer::finish(uint64_t tid, const std::string& error) {
  if (const auto entry = unanswered.extract(tid)) {
    entry.mapped()->finish_copy(error);
  }
}

void Replicas::Peer::fail(uint64_t tid, const msgr::Error& reason) {
  finish(tid, "the replica " + address.to_string() + ": " + reason.message());
}

}  // namespace objectstore
