#include "test/msgr/sim/oracle/CallOracle.h"

#include "test/msgr/sim/oracle/Debts.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::sim {

namespace {

using Conduct = CallPlan::Conduct;
using Ran = Error::Ran;

bool lacked_room(const Error& error) {
  return error.code() == Errc::over_limit &&
         error.message().starts_with("the reply cannot be sent");
}

}  // namespace

Buffer CallRecord::request_data() const { return test::pattern(plan.request_bytes, number << 32U); }

Buffer CallRecord::reply_data() const { return test::pattern(plan.reply_bytes, ~number); }

CallRecord& CallOracle::add_call(const Route& route, const CallPlan& plan) {
  const bool endless = plan.timeout == Duration::max();
  CallRecord& call = calls_.emplace_back(CallRecord{
      calls_.size(), plan, &route, endless ? TimePoint::max() : simulation_.now() + plan.timeout});
  simulation_.trace(
      "{} makes call{}: method {}, conduct {}, {} bytes out, {} back, priority {}, {} ns{}",
      route.handle->name(), call.number, static_cast<int>(plan.method),
      static_cast<int>(plan.conduct), plan.request_bytes, plan.reply_bytes, plan.priority,
      plan.timeout.count(), plan.idempotent ? ", idempotent" : "");
  if (!endless) {
    watch_deadline(call.deadline, *route.handle->life, fmt::format("call{}", call.number),
                   [&call] { return call.result || call.in_quorum; });
  }
  return call;
}

/// A worker that is frozen may put it off until it has thawed.
void CallOracle::watch_deadline(TimePoint due, const Life& life, const std::string& name,
                                const std::function<bool()>& completed) {
  simulation_.at(due + life.process->reaction_time(), [=, this, &life] {
    if (completed()) {
      return;
    }
    if (life.process->was_frozen_since(due)) {
      return watch_deadline(simulation_.now(), life, name, completed);
    }
    simulation_.fail("overdue: {} has not completed by its deadline", name);
  });
}

void CallOracle::completed(CallRecord& call, const Result<Reply<Answer>>& result) {
  simulation_.trace("call{} completes: {}", call.number,
                    result ? "a reply" : result.error().message());
  if (std::exchange(call.result, result.error())) {
    simulation_.fail("completion: call{} got one too many", call.number);
  }
  result ? check_reply(call, *result) : check_failure(call, result.error());
}

void CallOracle::check_reply(const CallRecord& call, const Reply<Answer>& reply) {
  const uint64_t run = reply.body.run;
  if (run >= runs_.size() || runs_[run].call != &call || !runs_[run].answered ||
      call.plan.conduct != Conduct::reply) {
    simulation_.fail("misdelivered: call{} got a reply that its handler did not give", call.number);
  } else if (reply.data != call.reply_data()) {
    simulation_.fail("corrupt: the reply to call{} differs from what was sent", call.number);
  }
  const bool same_connection = call.began_in.handle == call.route->handle;
  paths_.note("call replied");
  paths_.note("call replied on loopback", !call.route->handle->peer);
  paths_.note("call replied on a later connection", !same_connection);
  paths_.note("call replied after a restart", same_connection && call.began_in.has_ended());
}

void CallOracle::check_failure(const CallRecord& call, const Error& error) {
  const bool from_handler =
      error.code() == Errc::application || error.code() == Errc::unanswered || lacked_room(error);
  if (error.ran() == Ran::no && call.runs > 0) {
    simulation_.fail("ran: call{} cannot have run, but did: {}", call.number, error.message());
  } else if ((error.ran() == Ran::yes) != from_handler || (from_handler && call.runs == 0)) {
    simulation_.fail("ran: call{} is wrong on whether its handler failed it: {}", call.number,
                     error.message());
  } else if (!has_cause(call, error)) {
    simulation_.fail("cause: call{} had no cause to fail with: {}", call.number, error.message());
  }
}

bool CallOracle::has_cause(const CallRecord& call, const Error& error) {
  const bool unsent = error.ran() == Ran::no;
  const Conduct conduct = call.plan.conduct;
  switch (error.code()) {
    case Errc::application:
      paths_.note("call failed by its handler");
      return (conduct == Conduct::fail || conduct == Conduct::hold_until_cancelled) &&
             error.message() == call.handler_error().message();
    case Errc::unanswered:
      paths_.note("call unanswered");
      return conduct == Conduct::drop;
    case Errc::no_such_method:
      paths_.note("call with no such method");
      return call.plan.method == CallPlan::Method::unknown;
    case Errc::not_supported:
      if (names_missing_rpc(error)) {
        paths_.note("call to a peer without an Rpc");
        return ledger_.has_lacked_rpc(call.route->peer);
      }
      break;
    case Errc::queue_full:
      paths_.note("call refused by a full channel");
      return unsent && call.route->handle->life->waiting_is_tight;
    case Errc::cancelled:
      paths_.note(unsent ? Path("call cancelled unsent") : "call cancelled after it was sent");
      return call.cancel_asked;
    default:
      break;
  }
  if (lacked_room(error)) {
    paths_.note("reply with no room to wait");
    return std::ranges::any_of(ledger_.lives, [&](const Life& life) {
      return life.node == call.route->peer && life.waiting_is_tight;
    });
  }
  if (error.code() == Errc::refused && call.route->fail_if_refused) {
    paths_.note("call failed by a refused dial");
    return std::ranges::any_of(ledger_.lives, [&](const Life& life) {
      return life.node == call.route->peer && life.messenger == nullptr;
    });
  }
  if (error.code() == Errc::timed_out && simulation_.now() >= call.deadline) {
    paths_.note(unsent ? Path("call timed out unsent") : "call timed out after it was sent");
    return true;
  }
  paths_.note(unsent ? Path("call lost its peer unsent") : "call lost its peer after it was sent");
  return call.began_in.has_ended();
}

QuorumRecord& CallOracle::add_quorum(size_t needed, std::vector<CallRecord*> calls) {
  QuorumRecord& quorum =
      quorums_.emplace_back(QuorumRecord{quorums_.size(), needed, std::move(calls)});
  simulation_.trace("quorum{} needs {} of the last {} calls", quorum.number, needed,
                    quorum.calls.size());
  TimePoint latest;
  for (CallRecord* call : quorum.calls) {
    call->in_quorum = true;
    latest = std::max(latest, call->deadline);
  }
  watch_deadline(latest, *quorum.calls.at(0)->route->handle->life,
                 fmt::format("quorum{}", quorum.number), [&quorum] { return quorum.completed; });
  return quorum;
}

void CallOracle::completed(QuorumRecord& quorum, const Error& error,
                           const std::vector<const Result<Reply<Answer>>*>& replies) {
  simulation_.trace("quorum{} completes: {}", quorum.number, error.message());
  if (std::exchange(quorum.completed, true) || replies.size() != quorum.calls.size()) {
    return simulation_.fail("completion: quorum{} got one too many, or a short one", quorum.number);
  }
  size_t successes = 0;
  size_t failures = 0;
  for (size_t index = 0; index < replies.size(); ++index) {
    if (replies[index] == nullptr) {
      quorum.calls[index]->cancel_asked = true;
    } else {
      completed(*quorum.calls[index], *replies[index]);
      ++(*replies[index] ? successes : failures);
    }
  }
  paths_.note(error ? Path("quorum missed") : "quorum reached");
  // Neither early nor late.
  if (error ? failures != replies.size() - quorum.needed + 1 : successes != quorum.needed) {
    simulation_.fail("quorum: quorum{} needs {}, but ended with {} successes and {} failures",
                     quorum.number, quorum.needed, successes, failures);
  }
}

RunRecord* CallOracle::began(uint64_t call_number, const Handle& handle, IncomingCall& incoming) {
  const Duration time_left = incoming.time_left();
  simulation_.trace("{} runs call{}, with {} ns left", handle.name(), call_number,
                    time_left.count());
  if (call_number >= calls_.size()) {
    simulation_.fail("invented: {} ran call{}, which nobody made", handle.name(), call_number);
    return nullptr;
  }
  CallRecord& call = calls_[call_number];
  if (call.result && call.result->ran() == Ran::no) {
    simulation_.fail("ran: call{} cannot have run, but does now: {}", call.number,
                     call.result->message());
  } else if (++call.runs > (call.plan.idempotent ? std::max(call.route->attempts, 1U) : 1)) {
    simulation_.fail("duplicate: call{} ran {} times", call.number, call.runs);
  } else if (incoming.repeated() ? !call.plan.idempotent : ++call.unmarked_runs > 1) {
    simulation_.fail("duplicate: call{} is wrong on whether it is repeated", call.number);
  } else if (handle.life->node != call.route->peer) {
    simulation_.fail("misdelivered: call{} came out of {}", call.number, handle.name());
  } else if (incoming.request_data() != call.request_data() ||
             incoming.priority() != call.plan.priority) {
    simulation_.fail("corrupt: call{} differs from what was sent", call.number);
  } else if (time_left <= Duration() || time_left > call.plan.timeout) {
    simulation_.fail("time left: call{} began with none, or more than its timeout", call.number);
  }
  paths_.note("call ran twice", call.runs == 2);
  paths_.note("handler given less time for a delay", time_left < call.plan.timeout - 100ms);
  RunRecord& run = runs_.emplace_back(RunRecord{runs_.size(), &call, SessionMark::of(handle)});
  check_order(run);
  return &run;
}

void CallOracle::check_order(const RunRecord& run) {
  const CallRecord& call = *run.call;
  auto& group = in_order_[{call.route, call.plan.priority, call.plan.method}];
  for (const RunRecord* earlier : group) {
    if (earlier->came_in == run.came_in && earlier->call->number > call.number) {
      simulation_.fail("order: call{} ran after call{}", call.number, earlier->call->number);
    }
  }
  group.push_back(&run);
}

/// All nodes share one clock, so the estimate needs no margin.
void CallOracle::check_patience(const RunRecord& run, Duration time_left, bool cancelled) {
  const CallRecord& call = *run.call;
  const Duration real =
      call.deadline == TimePoint::max() ? Duration::max() : call.deadline - simulation_.now();
  if (time_left < real) {
    simulation_.fail("time left: call{} has {} ns, but its handler is told {}", call.number,
                     real.count(), time_left.count());
  }
  if (cancelled && !call.cancel_asked && real > Duration() && !run.came_in.has_ended()) {
    simulation_.fail("cancel: the handler of call{} is told of one that did not happen",
                     call.number);
  }
}

void CallOracle::told(RunRecord& run, bool cancelled) {
  const CallRecord& call = *run.call;
  simulation_.trace("the handler of call{} is told to stop", call.number);
  if (std::exchange(run.told, true) || run.answered || !cancelled) {
    simulation_.fail("cancel: on_cancel of call{} ran twice, late, or while not cancelled()",
                     call.number);
  }
  paths_.note(run.came_in.has_ended()              ? Path("handler told of a lost caller")
              : simulation_.now() >= call.deadline ? Path("handler told of a deadline")
                                                   : Path("handler told of a cancellation"));
}

/// A lossless session in standby cannot know that its caller has gone.
bool CallOracle::must_be_told(const RunRecord& run) const {
  const Handle& caller = *run.call->route->handle;
  return run.call->deadline != TimePoint::max() || run.came_in.has_ended() ||
         (caller.open() && !stranded(ledger_, caller));
}

std::string CallOracle::first_debt() const {
  for (const CallRecord& call : calls_) {
    const bool excused = call.deadline == TimePoint::max() && !call.cancel_asked &&
                         stranded(ledger_, *call.route->handle);
    if (!call.result && !call.in_quorum && !excused) {
      return fmt::format("stuck: call{} has not completed", call.number);
    }
  }
  for (const QuorumRecord& quorum : quorums_) {
    if (!quorum.completed) {
      return fmt::format("stuck: quorum{} has not completed", quorum.number);
    }
  }
  for (const RunRecord& run : runs_) {
    if (!run.answered && run.call->plan.conduct == Conduct::hold_until_cancelled &&
        must_be_told(run)) {
      return fmt::format("cancel: the handler of call{} is never told", run.call->number);
    }
  }
  return {};
}

void CallOracle::final_audit() const {
  for (const CallRecord& call : calls_) {
    if (!call.result && !call.in_quorum) {
      simulation_.fail("completion: call{} never got one", call.number);
    }
  }
  for (const QuorumRecord& quorum : quorums_) {
    if (!quorum.completed) {
      simulation_.fail("completion: quorum{} never got one", quorum.number);
    }
  }
  for (const RunRecord& run : runs_) {
    if (run.call->plan.conduct == Conduct::hold_until_cancelled && !run.told) {
      simulation_.fail("cancel: the handler of call{} was never told", run.call->number);
    }
  }
}

}  // namespace msgr::sim
