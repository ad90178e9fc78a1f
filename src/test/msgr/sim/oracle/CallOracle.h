#pragma once

#include "msg/rpc/Responder.h"
#include "test/msgr/sim/oracle/Ledger.h"
#include "test/msgr/sim/oracle/Paths.h"

namespace msgr::sim {

/// What the two applications choose about a call. Its bytes follow from its number.
struct CallPlan {
  enum class Method { fast, queued, unknown };
  enum class Conduct { reply, fail, drop, hold_until_cancelled };

  Method method = Method::fast;
  Conduct conduct = Conduct::reply;
  Duration answer_after{};  ///< Zero is within the handler.
  size_t request_bytes = 0;
  size_t reply_bytes = 0;
  Duration timeout = 1min;
  uint16_t priority = kPriorityDefault;
  bool idempotent = false;
};

struct CallRecord {
  Buffer request_data() const;
  Buffer reply_data() const;
  Error handler_error() const { return {Errc::application, fmt::format("call{} says no", number)}; }

  uint64_t number;
  CallPlan plan;
  const Route* route;
  TimePoint deadline;
  SessionMark began_in{};
  bool in_quorum = false;  ///< Its completion may never be seen.
  bool cancel_asked = false;
  size_t runs = 0;
  size_t unmarked_runs = 0;  ///< Without IncomingCall::repeated().
  std::optional<Error> result{};
};

/// One run of a handler.
struct RunRecord {
  uint64_t number;
  const CallRecord* call;
  SessionMark came_in;
  bool answered = false;
  bool told = false;
};

struct QuorumRecord {
  uint64_t number;
  size_t needed;
  std::vector<CallRecord*> calls;
  bool completed = false;
};

/// The body of every reply.
struct Answer {
  uint64_t run = 0;

  void encode(Encoder& out) const { out.put(run); }
  void decode(Decoder& in) { in.get(run); }
};

/// Judges calls and quorums by what their callers and handlers see.
class CallOracle {
 public:
  CallOracle(Simulation& simulation, const Ledger& ledger, PathCounts& paths)
      : simulation_(simulation), ledger_(ledger), paths_(paths) {}

  // The caller.

  CallRecord& add_call(const Route& route, const CallPlan& plan);
  void completed(CallRecord& call, const Result<Reply<Answer>>& result);
  QuorumRecord& add_quorum(size_t needed, std::vector<CallRecord*> calls);
  /// `replies` are empty where the quorum did not wait.
  void completed(QuorumRecord& quorum, const Error& error,
                 const std::vector<const Result<Reply<Answer>>*>& replies);

  // The handler.

  /// Null if nobody made that call.
  RunRecord* began(uint64_t call_number, const Handle& handle, IncomingCall& incoming);
  /// What IncomingCall::time_left() and cancelled() say now.
  void check_patience(const RunRecord& run, Duration time_left, bool cancelled);
  void told(RunRecord& run, bool cancelled);

  /// As in Debts.h.
  std::string first_debt() const;
  void final_audit() const;

 private:
  void watch_deadline(TimePoint due, const Life& life, const std::string& name,
                      const std::function<bool()>& completed);
  void check_reply(const CallRecord& call, const Reply<Answer>& reply);
  void check_failure(const CallRecord& call, const Error& error);
  bool has_cause(const CallRecord& call, const Error& error);
  void check_order(const RunRecord& run);
  bool must_be_told(const RunRecord& run) const;

  Simulation& simulation_;
  const Ledger& ledger_;
  PathCounts& paths_;
  std::deque<CallRecord> calls_;
  std::deque<RunRecord> runs_;
  std::deque<QuorumRecord> quorums_;
  /// By channel, priority and kind of handler.
  std::map<std::tuple<const Route*, uint16_t, CallPlan::Method>, std::vector<const RunRecord*>>
      in_order_;
};

}  // namespace msgr::sim
