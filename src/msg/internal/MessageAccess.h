#pragma once

#include "msg/Message.h"

namespace msgr {

/// A larger section gets memory of its own, so that keeping one section does not keep another.
inline constexpr size_t kInlineSectionBytes = 4096;

/// What a received message is charged to. refund() runs on whichever thread frees the message.
class ReceiveAccount {
 public:
  virtual ~ReceiveAccount() = default;
  virtual void refund(uint64_t bytes) = 0;
};

/// Gives the library access to the private parts of a Message.
struct MessageAccess {
  static detail::Bookkeeping& notes(Message& message) { return message; }
  static Message& message_of(detail::Bookkeeping& notes) { return static_cast<Message&>(notes); }

  /// A message whose sections have the given sizes, in the same allocation as itself.
  static MessagePtr make(size_t front_bytes, size_t middle_bytes, size_t data_bytes);
  /// The same, filled from `sections`, where the three lie one after another.
  static MessagePtr copy_of(const std::byte* sections, size_t front_bytes, size_t middle_bytes,
                            size_t data_bytes);

  /// Call it once. The refund is made when the message, its inline sections and those from
  /// share_charge() are all gone.
  static void charge(Message& message, std::shared_ptr<ReceiveAccount> account, uint64_t bytes);
  /// Returns the same bytes in buffers that keep the message's charge until they are gone.
  static BufferList share_charge(Message& message, BufferList section);

  /// Works out the memory that the message holds, for queue_cost(), and returns that cost. Call it
  /// before the message enters a queue, and not while it is in one.
  static uint64_t weigh(Message& message);
  static uint64_t overhead_bytes(const Message& message) { return message.overhead_bytes_; }

  static void set_connection(Message& message, ConnectionRef connection) {
    message.connection_ = std::move(connection);
  }
  static void set_received_at(Message& message, TimePoint time) { message.received_at_ = time; }
  static void set_dispatched_at(Message& message, TimePoint time) { message.dispatched_at_ = time; }

 private:
  static MessagePtr make(size_t front_bytes, size_t middle_bytes, size_t data_bytes, auto fill);
};

inline detail::Bookkeeping& notes(Message& message) { return MessageAccess::notes(message); }

/// What a message counts for in a queue: its sections, and what else it held when it was weighed.
inline uint64_t queue_cost(const Message& message) {
  return MessageAccess::overhead_bytes(message) + message.size();
}

}  // namespace msgr
