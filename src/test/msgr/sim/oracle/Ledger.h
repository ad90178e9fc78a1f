#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "msg/Messenger.h"
#include "test/msgr/sim/network/SimProcess.h"
#include "test/msgr/sim/oracle/ResetCauses.h"

namespace msgr::sim {

/// A message's number in its run, from 1. It travels as the tid.
using MessageId = uint64_t;

/// Nodes are numbered from 0, and keep their number when they restart.
using NodeId = size_t;

/// What an application chooses about a message. Its bytes follow from its number.
struct Letter {
  uint16_t priority = kPriorityDefault;
  bool fast = false;  ///< For ms_fast_dispatch().
  bool wants_reply = false;
  size_t front_bytes = 8;
  size_t middle_bytes = 0;
  size_t data_bytes = 0;
  std::optional<Duration> expires_after{};
  uint64_t tag = 0;
};

inline constexpr uint16_t kFastTypeBit = 1;
inline constexpr uint16_t kReplyTypeBit = 2;

struct Handle;

/// One life of a messenger.
struct Life {
  const SimProcess* process;
  NodeId node;
  const Messenger* messenger;  ///< Null once it has been told to stop.
  Address address;             ///< By which other hosts know it, if it is bound.
  Limits limits;
  bool has_rpc = false;
  bool waiting_is_tight = false;  ///< Its limits on waiting bytes are within reach.
  bool stopped = false;
  /// By peer: the latest time that a close completed.
  std::map<NodeId, TimePoint> dropped_at{};
  std::vector<Handle*> unended{};
};

/// One Connection, with the promises that its policy makes.
struct Handle {
  std::string name() const { return fmt::format("{} c{}", life->process->name(), number); }
  /// Neither closed nor in a messenger that is stopping. It may be flushing.
  bool alive() const {
    const ConnectionRef held = connection.lock();
    return life->messenger != nullptr && held && held->state() != ConnectionState::closed;
  }
  bool open() const { return !dropped && alive(); }
  /// The application has given it up, with all that was queued in either direction.
  bool abandoned() const { return dropped || life->messenger == nullptr; }

  size_t number;
  Life* life;
  std::weak_ptr<Connection> connection;
  /// Empty for loopback, and if the peer is a script, whose behaviour the test judges itself.
  std::optional<NodeId> peer;
  Policy policy;
  History history{};
  bool dropped = false;
  size_t closes_pending = 0;
  bool closed_for_dispatch = false;
  bool flushed = false;
  bool reset = false;
  bool owed_room = false;
  TimePoint told_of_room_at{};
  /// When it was reset to make room, if only its Rpc can have known that another connection waited.
  std::optional<TimePoint> made_way_at{};
  uint64_t owed_tag = 0;  ///< For ms_handle_fast_unsent().
  uint64_t sockets = 0;   ///< That it has been ready on.
  bool paused_fast = false;
  bool paused_queued = false;
  size_t restarts = 0;
  MessageId restart_reported_after = 0;
  /// The peer's handles that it has exchanged messages with.
  std::vector<const Handle*> partners{};
  std::map<const Handle*, SessionId> session_of_sender{};
  /// The senders whose messages ms_dispatch() has seen, and how many of them a restart has ended.
  std::vector<const Handle*> queued_senders{};
  size_t ended_senders = 0;
};

/// The session that a connection had at some time.
struct SessionMark {
  static SessionMark of(const Handle& handle) {
    const ConnectionRef held = handle.connection.lock();
    return {&handle, held ? held->session() : 0};
  }
  bool operator==(const SessionMark&) const = default;
  bool has_ended() const { return !handle->alive() || of(*handle).session != session; }

  const Handle* handle = nullptr;
  SessionId session = 0;
};

/// Where a channel leads.
struct Route {
  const Handle* handle;  ///< Its latest connection.
  NodeId peer;
  unsigned attempts;
  bool fail_if_refused;
};

/// A flipped bit in a banner ends a connection with the same code.
inline bool names_missing_rpc(const Error& error) {
  return error.code() == Errc::not_supported && error.message().find("Rpc") != std::string::npos;
}

struct Record;

/// The messages among which order is promised: one sender, priority and dispatch path.
struct OrderGroup {
  std::vector<const Record*> sent;
  std::map<const Handle*, size_t> next_at_receiver;
};

/// One message, and all that has become of it.
struct Record {
  bool is_unwanted(TimePoint now) const { return withdrawn || expires_at <= now; }

  MessageId id;
  Handle* sender;
  Letter letter;
  Buffer bytes;
  const Handle* tied_to = nullptr;
  SessionId session = 0;  // The one that it is tied to, or else the one that it was sent in.
  bool tied = false;
  bool refused = false;
  OrderGroup* group = nullptr;
  size_t place = 0;
  bool written = false;
  std::vector<std::pair<const SimProcess*, TimePoint>> arrivals{};
  const Handle* receiver = nullptr;
  std::optional<Outcome> outcome{};
  bool session_had_ended = false;
  bool withdrawn = false;
  TimePoint expires_at = TimePoint::max();  ///< Or when its withdrawal had surely taken effect.
  bool given_up = false;                    ///< It was unwanted, and its outcome is no delivery.
};

/// All that has been seen in a run. Entries never move, so they may point to each other.
struct Ledger {
  bool has_lacked_rpc(NodeId node) const {
    return std::ranges::any_of(
        lives, [&](const Life& life) { return life.node == node && !life.has_rpc; });
  }

  std::deque<Life> lives;
  std::deque<Handle> handles;
  std::deque<Record> records;  ///< In the order of their ids.
};

}  // namespace msgr::sim
