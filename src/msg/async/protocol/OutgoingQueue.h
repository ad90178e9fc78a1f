#pragma once

#include <functional>
#include <map>

#include "msg/internal/MessageQueue.h"

namespace msgr::protocol {

/// A session's outgoing messages, from send_message() to their outcome. A message waits by
/// priority, gets its seq when it is encoded, and if lossless stays until it is acknowledged.
/// Methods that end messages hand them back, for their outcomes to be reported.
class OutgoingQueue {
 public:
  void push(MessagePtr&& message) {
    const auto first = by_priority_.begin();
    const bool is_first = first != by_priority_.end() && first->first == message->priority;
    (is_first ? first->second : level_for(message->priority)).push_back(std::move(message));
    ++waiting_;
  }

  bool has_unsent() const { return waiting_ > 0 || !replay_.empty(); }
  bool empty() const { return !has_unsent() && writing_.empty() && unacked_.empty(); }
  bool is_writing() const { return !writing_.empty(); }

  /// The next message for the socket, with its seq; replays come first. Needs has_unsent(). The
  /// caller notes in it the `end_offset` of its frame.
  Message& begin_next() {
    if (!replay_.empty()) {
      return writing_.push_back(replay_.pop_front());
    }
    MessageQueue& level = by_priority_.begin()->second;
    Message& message = writing_.push_back(level.pop_front());
    if (--waiting_ > 0 && level.empty()) {
      erase_first_level();
    }
    notes(message).seq = ++last_seq_;
    return message;
  }
  /// The socket has taken `offset` bytes in all. If `lossy`, returns the messages now written,
  /// which may not be noted as such.
  MessageQueue on_written(uint64_t offset, bool lossy);
  MessageQueue on_ack(uint64_t seq);

  /// The socket is gone: what was not acknowledged goes first on the next.
  void requeue();
  /// Call after requeue(). Removes the messages that may be sent only in the session that ended.
  MessageQueue take_tied();
  /// Removes every message, and restarts the numbering.
  MessageQueue take_all();

 private:
  MessageQueue& level_for(uint16_t priority);
  void erase_first_level();

  /// The messages that have no seq yet. An emptied queue is erased, except the last, which is
  /// reused so that the next message needs no allocation.
  std::map<uint16_t, MessageQueue, std::greater<>> by_priority_;
  size_t waiting_ = 0;
  // Seqs rise through these three, in this order.
  MessageQueue unacked_;
  MessageQueue writing_;
  MessageQueue replay_;
  uint64_t last_seq_ = 0;
};

}  // namespace msgr::protocol
