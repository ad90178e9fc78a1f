#pragma once

#include <functional>
#include <map>
#include <memory>

#include "msg/async/protocol/UnsentIndex.h"
#include "msg/internal/MessageQueue.h"

namespace msgr::protocol {

/// A session's outgoing messages, from send_message() to their outcome. A message waits by
/// priority, gets its seq when it is encoded, and if lossless stays until it is acknowledged.
/// Methods that end messages hand them back, for their outcomes to be reported.
///
/// Most messages leave in the turn that queued them, so a tag or an expiry costs nothing until a
/// message has to be found by it. A short queue is then searched. A long one gets an index, which
/// is kept up until the backlog is gone.
class OutgoingQueue {
 public:
  /// Returns whether next_expiry() has come nearer.
  bool push(MessagePtr&& message) {
    const TimePoint expiry = notes(*message).expires_at;
    const auto first = by_priority_.begin();
    const bool is_first = first != by_priority_.end() && first->first == message->priority;
    MessageQueue& level = is_first ? first->second : level_for(message->priority);
    if (index_) [[unlikely]] {
      add_to_index(*message, level);
    }
    level.push_back(std::move(message));
    ++waiting_;
    if (expiry < next_expiry_) [[unlikely]] {
      next_expiry_ = expiry;
      return true;
    }
    return false;
  }

  bool has_unsent() const { return waiting_ > 0 || !replay_.empty(); }
  bool empty() const { return !has_unsent() && writing_.empty() && unacked_.empty(); }
  bool is_writing() const { return !writing_.empty(); }

  /// The next message for the socket, with its seq; replays come first. Needs has_unsent(). The
  /// caller notes in it the `end_offset` of its frame.
  Message& begin_next() {
    if (index_) [[unlikely]] {
      remove_from_index((replay_.empty() ? by_priority_.begin()->second : replay_).front());
    }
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

  /// No unsent message expires before this. It may be too early, since the messages that leave do
  /// not move it.
  TimePoint next_expiry() const { return next_expiry_; }
  /// Removes the unsent messages that have expired. A replay leaves a gap in the seqs.
  MessageQueue take_expired(TimePoint now);
  /// Removes the unsent messages that have `tag`, which is not 0. Those that the socket has begun
  /// expire if it is lost.
  MessageQueue withdraw(uint64_t tag);

  /// The socket is gone: what was not acknowledged goes first on the next.
  void requeue();
  /// Call after requeue(). Removes the messages that may be sent only in the session that ended.
  MessageQueue take_tied();
  /// Removes every message, and restarts the numbering.
  MessageQueue take_all();

 private:
  MessageQueue& level_for(uint16_t priority);
  void erase_first_level();
  size_t unsent() const { return waiting_ + replay_.size(); }
  /// Removes the unsent messages for which `chosen` is true, by looking at each.
  MessageQueue take_if(auto chosen);

  /// Returns false if a search is better, or if there is no memory for an index.
  bool use_index();
  void add_to_index(Message& message, MessageQueue& level);
  void remove_from_index(Message& message);
  /// Removes what `find` finds in the index, until it finds nothing.
  MessageQueue take_indexed(auto find);
  void expire_withdrawn();

  /// The messages that have no seq yet. An emptied queue is erased, except the last, which is
  /// reused so that the next message needs no allocation.
  std::map<uint16_t, MessageQueue, std::greater<>> by_priority_;
  size_t waiting_ = 0;
  // Seqs rise through these three, in this order.
  MessageQueue unacked_;
  MessageQueue writing_;
  MessageQueue replay_;
  uint64_t last_seq_ = 0;

  TimePoint next_expiry_ = TimePoint::max();
  std::unique_ptr<UnsentIndex> index_;  // Of `by_priority_` and `replay_`.
  /// For `unacked_` and `writing_`, which are searched for many tags at once: each tag that was
  /// withdrawn, and the last seq at that time.
  std::map<uint64_t, uint64_t> withdrawn_;
};

}  // namespace msgr::protocol
