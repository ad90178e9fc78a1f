#pragma once

#include <msg/Messenger.h>

#include <condition_variable>
#include <map>
#include <mutex>

#include "Messages.h"

namespace objectstore {

/// Blocking requests to one daemon, for one thread. The session is lossless, so a broken socket
/// needs no retry here. Any other failure throws.
class Client : private msgr::TypedDispatcher {
 public:
  struct Answer {
    Reply reply;
    msgr::Buffer data;
  };

  Client(const msgr::Config& config, const msgr::Address& daemon);

  /// Waits for room in the send queue.
  void send(msgr::MessagePtr request);
  /// Waits for the answer to the oldest request that is in flight.
  Answer receive();
  size_t in_flight() const { return sent_tid_ - received_tid_; }

  msgr::Buffer allocate_piece() const { return messenger_->allocate(kPieceBytes); }
  const msgr::Connection& connection() const { return *connection_; }

 private:
  void ms_handle_send_room(const msgr::ConnectionRef& connection) override;
  void ms_handle_refused(const msgr::ConnectionRef& connection, const msgr::Error& reason) override;
  void ms_handle_reset(const msgr::ConnectionRef& connection, const msgr::Error& reason) override;
  void ms_handle_remote_reset(const msgr::ConnectionRef& connection) override;
  void announce(const msgr::Task& change);

  std::mutex mutex_;  // For the news from the dispatch thread: the next three.
  std::map<uint64_t, Answer> answers_;
  bool has_room_ = false;
  msgr::Error failure_;
  std::condition_variable news_;

  uint64_t sent_tid_ = 0;
  uint64_t received_tid_ = 0;
  msgr::ConnectionRef connection_;
  std::unique_ptr<msgr::Messenger> messenger_;  // Last, so that its callbacks end first.
};

}  // namespace objectstore
