#pragma once

#include "msg/rpc/Rpc.h"

/// The messages of calls and streams. docs/calls.md describes them.
namespace msgr::detail::wire {

enum Kind : uint16_t {
  kRequest = kFirstRpcType,
  kReply,
  kFailure,
  kCancel,
  kStreamOpen,
  kStreamChunk,
  kStreamEnd,
  kStreamEndSeen,
  kStreamGrant,
  kStreamAbort,
};

// A tid holds the id of a call or a stream, under a 16-bit label whose meaning depends on the kind.
inline constexpr int kIdBits = 48;
inline constexpr uint64_t kIdMask = (uint64_t{1} << kIdBits) - 1;
constexpr uint64_t make_tid(uint16_t label, uint64_t id) { return uint64_t{label} << kIdBits | id; }
constexpr uint64_t id_of(uint64_t tid) { return tid & kIdMask; }
constexpr uint16_t label_of(uint64_t tid) { return static_cast<uint16_t>(tid >> kIdBits); }

/// The label of a stream's messages, other than the one that opens it.
enum StreamLabel : uint16_t { kFromAcceptor, kFromOpener };

/// The labels of our values of SendOptions::tag, which are laid out like a tid.
enum TagLabel : uint16_t { kRequestTag = 0x8000, kReplyTag, kOpenedStreamTag, kAcceptedStreamTag };

/// Comes before the body in a request's front.
struct RequestHead {
  /// The caller's steady clock, in nanoseconds. 0 makes the receiver forget what it has learned
  /// about that clock.
  uint64_t sent_at = 0;
  uint64_t time_left : 63 = 0;  ///< In nanoseconds; the largest value means for ever.
  uint64_t repeated : 1 = 0;    ///< An earlier attempt may have run.
};
static_assert(sizeof(RequestHead) == 16);

/// A channel keeps further calls back, which bounds what a callee has to turn away.
inline constexpr size_t kMostRequestsOut = 16384;

/// A message of `kind` that carries an encoded body. The body's type becomes the label.
inline MessagePtr make_with_body(Kind kind, uint64_t id, const MessageHeader& of_body, Bytes head,
                                 Bytes body) {
  MessagePtr message = allocate_message(kind, head.size() + body.size());
  message->tid = make_tid(of_body.type, id);
  message->priority = of_body.priority;
  message->version = of_body.version;
  message->compat_version = of_body.compat_version;
  if (!message->front.empty()) {
    std::byte* front = message->front.buffers()[0].data();
    std::ranges::copy(body, std::ranges::copy(head, front).out);
  }
  return message;
}

inline MessageHeader header_of_body(const Message& message) {
  return {.type = label_of(message.tid),
          .version = message.version,
          .compat_version = message.compat_version};
}

/// The front in one piece, which it nearly always is already.
inline Bytes front_of(Message& message) {
  if (message.front.buffers().size() > 1) {
    message.front = message.front.contiguous();
  }
  return message.front.empty() ? Bytes() : message.front.buffers()[0].bytes();
}

MessagePtr make_signal(Kind kind, uint64_t tid, uint16_t priority, Bytes front = {});

/// The request has left or been withdrawn, so this may overtake other messages.
inline MessagePtr make_cancel(CallId id, uint16_t priority) {
  return make_signal(kCancel, id, std::max(priority, kPriorityHigh));
}

/// What became of a request that has no reply.
enum class Verdict : uint8_t {
  ran,
  rejected,  ///< It did not run, and would not if it came again.
  busy,      ///< It did not run; send it again later.
  expired,   ///< It did not run, as it seemed to be past its deadline.
};

/// The front of kFailure, and of kStreamAbort, where the verdict means nothing.
struct Failure {
  Verdict verdict = Verdict::ran;
  Error error;
};

MessagePtr make_failure(Kind kind, uint64_t tid, uint16_t priority, const Failure& failure);
/// Bytes that do not decode give a failure that says so.
Failure read_failure(Message& message);

/// The front of kStreamGrant. Both count the cost of all chunks since the stream began.
struct Grant {
  uint64_t consumed = 0;
  uint64_t limit = 0;
};

/// A small chunk takes more memory than its bytes.
inline constexpr uint64_t kLeastChunkCost = 1024;
constexpr uint64_t chunk_cost(uint64_t bytes) { return std::max(bytes, kLeastChunkCost); }

}  // namespace msgr::detail::wire
