#pragma once

#include <msg/Messenger.h>

#include <map>
#include <mutex>
#include <vector>

#include "Op.h"

namespace objectstore {

/// The primary's side of replication. The messenger mends broken sockets by itself. This deals with
/// the rest: a full send queue, and a replica that restarts before it has answered. Thread-safe.
class Replicas : public msgr::TypedDispatcher {
 public:
  Replicas(msgr::Messenger& cluster, const std::vector<msgr::Address>& addresses);

  size_t size() const { return peers_.size(); }
  /// Each replica gets the ops in the order of the calls, and finishes one copy of each.
  void forward(const std::shared_ptr<Op>& op);

  void ms_handle_send_room(const msgr::ConnectionRef& connection) override;
  void ms_handle_remote_reset(const msgr::ConnectionRef& connection) override;
  void ms_handle_reset(const msgr::ConnectionRef& connection, const msgr::Error& reason) override;

 private:
  struct Peer {
    void send_more();
    void finish(uint64_t tid, const std::string& error);
    void fail(uint64_t tid, const msgr::Error& reason);

    msgr::Address address;
    msgr::ConnectionRef connection{};
    msgr::SessionId session = 0;
    std::map<uint64_t, std::shared_ptr<Op>> unanswered{};  // By tid.
    uint64_t sent_tid = 0;                                 // The last one in this session.
    uint64_t restart_tid = 0;                              // The last one before this session.
  };

  void with_peer(const msgr::ConnectionRef& connection, const msgr::Callback<void(Peer&)>& action);

  msgr::Messenger& cluster_;
  std::mutex mutex_;
  std::vector<Peer> peers_;
  uint64_t last_tid_ = 0;
};

}  // namespace objectstore
