#pragma once

#include "msg/rpc/Stream.h"
#include "test/msgr/sim/oracle/Ledger.h"
#include "test/msgr/sim/oracle/Paths.h"

namespace msgr::sim {

/// What one end's application does. It reads to the end, and meanwhile writes and closes.
struct EndPlan {
  enum class Fate { finish, abort, drop, drop_while_closing };

  size_t bytes = 0;
  size_t most_in_a_write = 1000;
  size_t operations_at_once = 1;  ///< In each direction.
  Duration longest_pause{};       ///< Between operations.
  bool resizes_window = false;
  bool writes_after_close = false;
  Fate fate = Fate::finish;
  Duration fate_after{};  ///< For `abort` and `drop`.
};

struct StreamPlan {
  bool known_method = true;
  StreamOptions options{};  ///< The opener's. The acceptor has those of its node.
  EndPlan opener{};
  EndPlan acceptor{};
};

struct StreamRecord;

/// One end of a stream, and the bytes that it writes.
struct EndRecord {
  /// The operations of one direction, which are numbered from 0.
  struct Operations {
    uint64_t pending() const { return begun - completed; }

    uint64_t begun = 0;
    uint64_t completed = 0;
  };

  std::string name() const;
  EndRecord& other() const;
  const EndPlan& plan() const;
  Error abort_reason() const { return {Errc::application, name() + " gives up"}; }
  bool waits() const { return reads.pending() + writes.pending() > 0 || late_write_waits; }
  bool finished() const { return saw_end && closed; }

  StreamRecord* stream = nullptr;
  SessionMark began_in{};  ///< Without a handle until this end exists.
  uint64_t sockets_at_first = 0;
  Duration stall_timeout{};
  TimePoint last_completion{};
  bool watched = false;

  Buffer bytes{};
  Operations writes{};  ///< With the close.
  size_t offered = 0;
  size_t taken = 0;  ///< By writes that have succeeded.
  bool closing = false;
  bool closed = false;
  bool late_write_waits = false;

  Operations reads{};
  size_t read = 0;
  size_t released = 0;  ///< What it had read when it last asked for more.
  uint64_t largest_window = 0;
  bool saw_end = false;

  bool aborted = false;
  bool dropped = false;
  bool dropped_unfinished = false;
  bool failed = false;
  bool stalled = false;
};

struct StreamRecord {
  uint64_t number;
  StreamPlan plan;
  NodeId peer;
  EndRecord opener{};
  EndRecord acceptor{};
};

/// Judges streams by what the applications at their two ends see.
class StreamOracle {
 public:
  StreamOracle(Simulation& simulation, const Ledger& ledger, PathCounts& paths)
      : simulation_(simulation), ledger_(ledger), paths_(paths) {}

  StreamRecord& add_stream(NodeId peer, const StreamPlan& plan);
  void opened(StreamRecord& stream, const Handle& handle);
  /// Null if that stream is not to be accepted.
  EndRecord* accepted(uint64_t number, const Handle& handle, const StreamOptions& options);

  // Those that begin an operation return its number, for its completion.
  uint64_t begin_read(EndRecord& end);
  uint64_t begin_write(EndRecord& end);
  void read_done(EndRecord& end, uint64_t operation, const Result<BufferList>& result);
  void write_done(EndRecord& end, uint64_t operation, size_t bytes, const Error& error);
  void close_done(EndRecord& end, uint64_t operation, const Error& error);
  /// A write after the close fails at once, out of turn.
  void late_write_done(EndRecord& end, const Error& error);

  /// As in Debts.h.
  std::string first_debt() const;
  void final_audit() const;

 private:
  void begin(EndRecord& end, const Handle& handle, const StreamOptions& options);
  void complete(EndRecord& end, EndRecord::Operations& operations, uint64_t operation,
                const Error& error);
  bool has_cause(const EndRecord& end, const Error& error);
  void watch_for_stall(EndRecord& end);

  Simulation& simulation_;
  const Ledger& ledger_;
  PathCounts& paths_;
  std::deque<StreamRecord> streams_;
};

}  // namespace msgr::sim
