#include "tools/serve/Replies.h"

#include <deque>

namespace msgr::tool {
namespace {

/// A lossless queue empties only as acknowledgements are read, and they arrive behind the requests
/// that the client has already written. So there we read on for a long way before we pause.
constexpr uint64_t kLosslessBacklogBytes = 256 << 20;

/// A small reply holds its own envelope and the request's, and a page-aligned section takes a page
/// more for its alignment.
uint64_t memory_of(const Message& reply) {
  constexpr uint64_t kEnvelopesBytes = 800;
  return kEnvelopesBytes + reply.size() + (reply.size() >= kPageBytes ? kPageBytes : 0);
}

/// Returns the reply if the queue is full. After any other refusal nobody is left to answer.
MessagePtr try_to_send(Connection& connection, MessagePtr reply, SessionId session) {
  SendResult sent = connection.send_message(std::move(reply), {.session = session});
  return sent.error.code() == Errc::queue_full ? std::move(sent.message) : nullptr;
}

}  // namespace

struct Replies::Backlog {
  explicit Backlog(std::atomic<size_t>& backlogs) : census(backlogs) { ++census; }
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;
  ~Backlog() { --census; }

  std::atomic<size_t>& census;
  std::deque<std::pair<MessagePtr, SessionId>> replies;
  uint64_t bytes = 0;
  bool paused = false;
};

Replies::Replies(const Policy& policy)
    : pause_at_bytes_(policy.lossy ? 0 : kLosslessBacklogBytes) {}

void Replies::send(Connection& connection, MessagePtr reply, SessionId session) {
  if (backlogs_ == 0 || !connection.user_state<Backlog>()) {
    reply = try_to_send(connection, std::move(reply), session);
    if (!reply) {
      return;
    }
  }
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Backlog> backlog = connection.user_state<Backlog>();
  if (!backlog) {
    backlog = std::make_shared<Backlog>(backlogs_);
    connection.set_user_state(backlog);
  }
  backlog->bytes += memory_of(*reply);
  backlog->replies.emplace_back(std::move(reply), session);
  // The news of room may have come and gone before there was a backlog to hear it.
  flush(connection, *backlog);
}

void Replies::on_send_room(Connection& connection) {
  const std::lock_guard lock(mutex_);
  if (const std::shared_ptr<Backlog> backlog = connection.user_state<Backlog>()) {
    flush(connection, *backlog);
  }
}

void Replies::flush(Connection& connection, Backlog& backlog) const {
  for (; !backlog.replies.empty(); backlog.replies.pop_front()) {
    auto& [reply, session] = backlog.replies.front();
    const uint64_t bytes = memory_of(*reply);
    reply = try_to_send(connection, std::move(reply), session);
    if (reply) {
      break;
    }
    backlog.bytes -= bytes;
  }
  if (backlog.replies.empty()) {
    connection.set_user_state(nullptr);
  }
  const bool pause = backlog.bytes > pause_at_bytes_;
  if (std::exchange(backlog.paused, pause) != pause) {
    pause ? connection.pause_delivery() : connection.resume_delivery();
  }
}

}  // namespace msgr::tool
