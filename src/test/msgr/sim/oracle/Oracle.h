#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>

#include "test/msgr/sim/oracle/CallOracle.h"
#include "test/msgr/sim/oracle/Ledger.h"
#include "test/msgr/sim/oracle/StateWatcher.h"
#include "test/msgr/sim/oracle/StreamOracle.h"

namespace msgr::sim {

/// Judges what the messengers of a run do against what their headers promise. It is told what the
/// applications ask and see, and which frames cross the sockets. It knows nothing of cookies,
/// sequence numbers or any other state of the protocol.
///
/// It checks each message and callback as it happens, and keeps the Ledger. From that, its
/// StateWatcher judges why connections end, and Debts.h what must happen in the end. Calls and
/// streams have judges of their own.
class Oracle {
 public:
  explicit Oracle(Network& network);

  const Ledger& ledger() const { return ledger_; }
  StateWatcher& states() { return states_; }
  CallOracle& calls() { return calls_; }
  StreamOracle& streams() { return streams_; }
  const PathCounts& paths() const { return paths_; }

  Life& add_life(Life life) { return ledger_.lives.emplace_back(std::move(life)); }

  /// Null for a connection that is new to the oracle.
  Handle* find(const ConnectionRef& connection);
  Handle& add_handle(Life& life, const ConnectionRef& connection, std::optional<NodeId> peer,
                     const Policy& policy);

  /// Makes the next message. `request` is what it answers, if it is tied to that one's session.
  MessagePtr compose(Handle& sender, const Letter& letter, const Message* request);
  void submitted(MessageId id, const Error& refusal);
  /// Returns the task to post behind the withdrawal.
  Task withdrawing(const Handle& sender, uint64_t tag);
  void outcome(MessageId id, Outcome outcome);
  void unsent(Handle& sender, uint64_t tag);
  std::optional<Outcome> outcome_of(MessageId id) const {
    return ledger_.records.at(id - 1).outcome;
  }
  /// Where it was last dispatched; null if it has not been.
  const Handle* receiver_of(MessageId id) const { return ledger_.records.at(id - 1).receiver; }
  void dispatched(Handle& receiver, const Message& message, bool fast);

  /// Any callback about the connection.
  void called_back(const Handle& handle, std::string_view what);

  void close_done(Handle& handle);
  void reset(Handle& handle, const Error& reason);
  void remote_reset(Handle& handle);

 private:
  Record* record_of(const WireFrame& frame);
  void written(Record& record, const SocketEnd& writer);
  void check_rpc_frame(const SocketEnd& reader, const WireFrame& frame);
  void check_race(const SocketEnd& winner);
  void check_contents(const Record& record, const Handle& receiver, const Message& message);
  void check_order(const Record& record, const Handle& receiver);
  void check_session(const Record& record, Handle& receiver, const Message& message);
  size_t sessions_forgotten(NodeId by, NodeId about) const;

  Simulation& simulation_;
  Ledger ledger_;
  StateWatcher states_;
  PathCounts paths_;
  CallOracle calls_{simulation_, ledger_, paths_};
  StreamOracle streams_{simulation_, ledger_, paths_};
  std::map<std::weak_ptr<Connection>, Handle*, std::owner_less<>> by_connection_;
  std::map<std::tuple<size_t, uint16_t, bool>, OrderGroup> groups_;
};

}  // namespace msgr::sim
