#pragma once

#include <optional>

#include "msg/async/connection/Admission.h"
#include "msg/async/connection/Status.h"
#include "msg/async/link/Link.h"
#include "msg/async/protocol/Session.h"

namespace msgr {

/// A connection's incoming messages, from a verified header to a Dispatcher or the dispatch
/// queue. It belongs to the connection's worker.
class Receiver {
 public:
  Receiver(MessengerCore& core, Status& status, Inbox& inbox)
      : core_(core), status_(status), inbox_(inbox) {}

  /// Before the first message.
  void set_rules(const PeerRules& rules) { admission_.emplace(core_, status_.waiter(), rules); }

  void change_throttles(const PeerRules& rules) { admission_->set_rules(rules); }

  /// The most bytes that the throttles let this connection hold.
  uint64_t limit_bytes() const { return admission_->limit_bytes(); }

  /// The message to fill, with its sections in place; or null if it must wait, and the
  /// connection is then woken.
  Message* begin(const protocol::MessageHead& head, const protocol::SectionSizes& sizes,
                 Link& link);
  /// Does begin() and deliver() at once, and tells `session` before it dispatches. Returns false if
  /// the message must wait.
  bool take(const protocol::WholeMessage& whole, Link& link, protocol::Session& session);
  bool in_message() const { return message_ != nullptr; }
  /// For the memory that the message in hand holds.
  protocol::Demand demand() const { return message_ ? admission_->demand() : protocol::Demand(); }
  /// The message has arrived whole.
  void deliver(TimePoint now);
  /// Gives up the message in hand, or the wait for it.
  void abandon();

  /// Whether deliver_local() may be called; if not, the connection is woken.
  bool ready_for_local();
  /// For the loopback connection.
  void deliver_local(MessagePtr message, TimePoint now);

  /// Hands what has been delivered to the dispatch queue, under one lock.
  void flush();

  /// Any thread.
  Obstacle obstacle() const { return obstacle_.load(std::memory_order_relaxed); }

 private:
  /// In the dispatch queue's line. The next is woken only once we have used our turn.
  enum class Turn : uint8_t { none, awaited, used };

  void use_turn() {
    if (turn_ == Turn::awaited) {
      turn_ = Turn::used;
    }
  }
  Dispatcher* fast_dispatcher(const MessageHeader& header) const;
  Obstacle find_obstacle(bool queued, uint64_t bytes);
  bool passes(Obstacle found);
  bool admit(const IncomingMessage& incoming, TimePoint now);
  void label(Message& message, const IncomingMessage& incoming);
  MessagePtr copy_to_sections(const IncomingMessage& incoming, const std::byte* from, Link& link);
  void allocate(const IncomingMessage& incoming, Link& link);
  BufferList data_memory(const IncomingMessage& incoming, Link& link);
  Buffer section_memory(Link& link, size_t section, size_t size, bool aligned = true);
  void dispatch(MessagePtr message, TimePoint now);
  void dispatch_timed(MessagePtr message);

  MessengerCore& core_;
  Status& status_;
  Inbox& inbox_;
  std::optional<Admission> admission_;
  std::atomic<Obstacle> obstacle_ = Obstacle::none;

  MessagePtr message_;
  Dispatcher* fast_ = nullptr;
  TimePoint first_seen_;
  TimePoint turn_to_be_timed_;
  MessageQueue batch_;
  uint64_t batch_bytes_ = 0;
  Turn turn_ = Turn::none;
};

}  // namespace msgr
