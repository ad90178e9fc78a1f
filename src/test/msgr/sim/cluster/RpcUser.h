#pragma once

#include "msg/rpc/Quorum.h"
#include "msg/rpc/Rpc.h"
#include "test/msgr/sim/cluster/StreamUser.h"
#include "test/msgr/sim/oracle/Oracle.h"

namespace msgr::sim {

struct RpcSpec {
  RpcOptions options{};
  StreamOptions accepted_streams{};
  /// One life of the node in this many has no Rpc; 0 means none.
  uint64_t missing_one_in = 0;
};

/// The part of an application that makes and answers calls and streams, as their plans say. It
/// tells the oracle all that it does and sees. Must outlive the run.
class RpcUser {
 public:
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual Handle& handle_of(const ConnectionRef& connection) = 0;
    /// For a connection that the Rpc got from `earlier`'s dial_again().
    virtual Handle& adopt_redial(const ConnectionRef& connection, const Handle& earlier) = 0;
  };

  /// A channel, and what the oracle knows of it.
  struct Line {
    std::optional<Channel> channel;  ///< Empty once the node is gone.
    Route route;
  };

  RpcUser(Owner& owner, SimProcess& process, Oracle& oracle, const RpcSpec& spec);

  Dispatcher& dispatcher() { return *rpc_; }
  /// Every one that it has made.
  std::deque<Line>& lines() { return lines_; }
  /// Makes one unless there is one on that connection already.
  Line& line_on(const ConnectionRef& connection);
  /// After each task: notes the connections that the channels have dialled.
  void follow_lines();

  /// `then` runs inside the completion.
  CallRecord& call(Line& line, const CallPlan& plan, Task then = {});
  void cancel_after(Duration delay, Line& line, CallRecord& call);
  void quorum(size_t needed, const std::vector<std::pair<Line*, CallPlan>>& calls,
              bool cancel_rest);
  StreamRecord& open_stream(Line& line, const StreamPlan& plan);

  /// Its messenger is gone. It destroys the Rpc, tries all its handles once more, and drops them.
  void outlive_messenger();

 private:
  struct HeldCall {
    RunRecord* run;
    Responder<Answer> reply;
  };

  void follow(Line& line);
  BufferList tracked(const Buffer& bytes);
  void serve(uint64_t call_number, Responder<Answer>&& reply);
  void answer(RunRecord& run, Responder<Answer>& reply);
  void release(HeldCall& held);
  void accept(uint64_t stream_number, Stream stream);

  Owner& owner_;
  SimProcess& process_;
  Simulation& simulation_ = process_.network().simulation();
  CallOracle& calls_;
  StreamOracle& streams_;
  StreamOptions accepted_streams_;
  std::optional<Rpc> rpc_;
  std::deque<Line> lines_;
  std::map<uint64_t, CallId> ids_;  // By the call's number.
  std::deque<HeldCall> held_;
  std::deque<StreamUser> ends_;
};

}  // namespace msgr::sim
