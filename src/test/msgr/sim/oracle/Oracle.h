#pragma once

#include <deque>
#include <map>
#include <optional>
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
};

inline constexpr uint16_t kFastTypeBit = 1;
inline constexpr uint16_t kReplyTypeBit = 2;

/// Judges what the messengers of a run do against what their headers promise. It is told what the
/// applications ask and see, and which frames cross the sockets. It knows nothing of cookies,
/// sequence numbers or any other state of the protocol.
class Oracle {
 public:
  struct Handle;

  /// One life of a messenger.
  struct Life {
    const SimProcess* process;
    NodeId node;
    const Messenger* messenger;  ///< Null once it has been told to stop.
    Address address;             ///< By which other hosts know it, if it is bound.
    Limits limits;
    bool stopped = false;
    /// By peer: the latest time that a close completed.
    std::map<NodeId, TimePoint> dropped_at{};
    std::vector<Handle*> unended{};
  };

  /// One Connection, with the promises that its policy makes.
  struct Handle {
    std::string name() const;
    /// Neither closed nor in a messenger that is stopping. It may be flushing.
    bool alive() const;
    bool open() const { return !dropped && alive(); }
    /// The application has given it up, with all that was queued in either direction.
    bool abandoned() const { return dropped || life->messenger == nullptr; }

    size_t number;
    Life* life;
    std::weak_ptr<Connection> connection;
    /// Empty if the peer is a script, whose behaviour the test judges itself.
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

  explicit Oracle(Network& network);

  Life& add_life(Life life) { return lives_.emplace_back(std::move(life)); }

  /// Null for a connection that is new to the oracle.
  Handle* find(const ConnectionRef& connection);
  Handle& add_handle(Life& life, const ConnectionRef& connection, std::optional<NodeId> peer,
                     const Policy& policy);

  /// Makes the next message. `request` is what it answers, if it is tied to that one's session.
  MessagePtr compose(Handle& sender, const Letter& letter, const Message* request);
  void submitted(MessageId id, const Error& refusal);
  void outcome(MessageId id, Outcome outcome);
  std::optional<Outcome> outcome_of(MessageId id) const { return records_.at(id - 1).outcome; }
  /// Where it was last dispatched; null if it has not been.
  const Handle* receiver_of(MessageId id) const { return records_.at(id - 1).receiver; }
  void dispatched(Handle& receiver, const Message& message, bool fast);

  /// Any callback about the connection.
  void called_back(const Handle& handle, std::string_view what);

  /// After each task of the life's workers: notes its connections' states, and judges each change.
  void observe(Life& life);
  void became_ready(Handle& handle);

  void close_done(Handle& handle);
  void reset(Handle& handle, const Error& reason);
  void remote_reset(Handle& handle);

  /// The first thing that the messengers still owe; empty if there is none. On a healthy network,
  /// with no delivery paused, that must come about.
  std::string debt() const;
  /// After every messenger has been destroyed and every handle let go.
  void final_audit();

 private:
  struct Record;
  /// The messages among which order is promised: one sender, priority and dispatch path.
  struct OrderGroup {
    std::vector<const Record*> sent;
    std::map<const Handle*, size_t> next_at_receiver;
  };
  struct Record {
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
  };

  Record* record_of(const WireFrame& frame);
  void check_race(const SocketEnd& winner);
  void check_contents(const Record& record, const Handle& receiver, const Message& message);
  void check_order(const Record& record, const Handle& receiver);
  void check_session(const Record& record, Handle& receiver, const Message& message);
  size_t sessions_forgotten(NodeId by, NodeId about) const;

  void check_change(Handle& handle, const Connection& connection);
  void check_crowding(Life& life);
  Scene scene_of(const Handle& handle) const;

  std::string debt_of(const Record& record) const;
  std::string debt_of(const Handle& handle) const;
  bool stranded(const Handle& handle) const;
  bool receiver_discarded(const Record& record) const;

  Network& network_;
  Simulation& simulation_;
  std::deque<Life> lives_;
  std::deque<Handle> handles_;
  std::map<std::weak_ptr<Connection>, Handle*, std::owner_less<>> by_connection_;
  std::deque<Record> records_;
  std::map<std::tuple<size_t, uint16_t, bool>, OrderGroup> groups_;
};

}  // namespace msgr::sim
