#pragma once

#include <cstdint>
#include <memory>

#include "msg/Buffer.h"
#include "msg/Callback.h"
#include "msg/Time.h"

namespace msgr {

class Connection;
using ConnectionRef = std::shared_ptr<Connection>;

inline constexpr uint16_t kPriorityLow = 64;
inline constexpr uint16_t kPriorityDefault = 127;
inline constexpr uint16_t kPriorityHigh = 196;
inline constexpr uint16_t kPriorityHighest = 255;

/// The fields that the application sets on a message. The messenger acts only on `priority`: a
/// message with a higher one is sent and dispatched first.
struct MessageHeader {
  uint16_t type = 0;
  uint16_t priority = kPriorityDefault;
  uint16_t version = 1;         ///< Of the body's encoding.
  uint16_t compat_version = 1;  ///< The oldest decoder that can read the body; 0 if unstated.
  uint64_t tid = 0;             ///< Ties a reply to its request.
};

/// What became of a message that send_message() accepted.
enum class Outcome {
  acknowledged,  ///< Lossless: the peer has received it, but may not have dispatched it yet.
  sent,          ///< Lossy: the socket took all of it.
  not_sent,      ///< The peer cannot have received it.
  unknown,       ///< It may have arrived: it was written, but never acknowledged.
};

MSGR_API std::string_view to_string(Outcome outcome);

/// Identifies a session on a connection. When the peer restarts, a new session with a new id
/// begins.
using SessionId = uint64_t;

namespace detail {

/// What the messenger notes on a message while it is queued.
struct Bookkeeping {
  Bookkeeping* next = nullptr;
  Callback<void(Outcome)> on_outcome;
  SessionId session = 0;
  uint64_t tag = 0;
  uint64_t seq = 0;
  uint64_t end_offset = 0;  // Of its frame, in the socket's stream.
  TimePoint expires_at;     // Set by send_message(); TimePoint::max() is never.
  bool written = false;     // Some socket has taken all of it.
  bool is_task = false;     // This is no Message, but a task that keeps its place among them.
};

}  // namespace detail

/// A header and three sections of bytes. By convention `front` holds the encoded fields and `data`
/// the bulk payload. A received `data` of at least `ms_aligned_data_bytes` is one page-aligned
/// Buffer, unless Dispatcher::ms_data_destination() supplied the memory.
class MSGR_API Message final : public MessageHeader, private detail::Bookkeeping {
 public:
  BufferList front;
  BufferList middle;
  BufferList data;

  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;
  ~Message() = default;

  /// The bytes in all three sections.
  size_t size() const { return front.size() + middle.size() + data.size(); }

  /// Where a received message came from; null for one that was made here.
  const ConnectionRef& connection() const { return connection_; }
  /// The session that it came in on. See SendOptions::session.
  SessionId session() const { return Bookkeeping::session; }
  /// When its header arrived, and when it was handed to a Dispatcher. Both come from the worker's
  /// clock, which is read once for a batch of small messages.
  TimePoint received_at() const { return received_at_; }
  TimePoint dispatched_at() const { return dispatched_at_; }

  /// Stops counting this message against its throttles. Otherwise it counts until the last
  /// reference to the message or its sections is gone.
  ///
  /// Call it before you wait for anything that the same throttle could hold up, or the wait may
  /// never end. For example, an OSD keeps a request from another OSD until a replica replies. If
  /// such requests fill the throttle for OSDs, the reply is never read. Forwarding the sections on
  /// a lossless connection is such a wait too, as they are kept until the peer acknowledges them.
  void release_throttle();

  /// A message shares one allocation with its small received sections.
  static void operator delete(void* message);

 private:
  friend struct MessageAccess;
  Message() = default;

  ConnectionRef connection_;
  TimePoint received_at_;
  TimePoint dispatched_at_;
  uint64_t overhead_bytes_ = 0;  // What it counts for in a queue, beyond size().
};

using MessagePtr = std::unique_ptr<Message>;

MSGR_API MessagePtr make_message(uint16_t type);
/// A message whose `front` is one uninitialised Buffer of that size, for the caller to fill. A
/// small one shares the message's own allocation.
MSGR_API MessagePtr allocate_message(uint16_t type, size_t front_bytes);

}  // namespace msgr
