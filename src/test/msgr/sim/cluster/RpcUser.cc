#include "test/msgr/sim/cluster/RpcUser.h"

namespace msgr::sim {
namespace {

/// The body of every request: the number of its call or stream.
template <CallPlan::Method Method>
struct Numbered {
  static constexpr uint16_t kType = 1 + static_cast<uint16_t>(Method);
  uint64_t number = 0;

  void encode(Encoder& out) const { out.put(number); }
  void decode(Decoder& in) { in.get(number); }
};

using FastRequest = Numbered<CallPlan::Method::fast>;
using QueuedRequest = Numbered<CallPlan::Method::queued>;
using UnknownRequest = Numbered<CallPlan::Method::unknown>;

auto with_request(const CallRecord& call, auto use) {
  return call.plan.method == CallPlan::Method::fast     ? use(FastRequest{call.number})
         : call.plan.method == CallPlan::Method::queued ? use(QueuedRequest{call.number})
                                                        : use(UnknownRequest{call.number});
}

CallOptions options_of(const CallPlan& plan) {
  return {.timeout = plan.timeout, .priority = plan.priority, .idempotent = plan.idempotent};
}

}  // namespace

RpcUser::RpcUser(Owner& owner, SimProcess& process, Oracle& oracle, const RpcSpec& spec)
    : owner_(owner),
      process_(process),
      calls_(oracle.calls()),
      streams_(oracle.streams()),
      accepted_streams_(spec.accepted_streams),
      rpc_(spec.options) {
  const auto handler = [this](auto request, Responder<Answer> reply) {
    serve(request.number, std::move(reply));
  };
  rpc_->on_fast<FastRequest>(handler);
  rpc_->on<QueuedRequest>(handler);
  rpc_->on_stream<FastRequest>(
      [this](FastRequest request, Stream stream) { accept(request.number, std::move(stream)); },
      accepted_streams_);
}

RpcUser::Line& RpcUser::line_on(const ConnectionRef& connection) {
  const Handle& handle = owner_.handle_of(connection);
  for (Line& line : lines_) {
    if (line.route.handle == &handle) {
      return line;
    }
  }
  const ChannelOptions options{.attempts = static_cast<unsigned>(1 + simulation_.below(4)),
                               .fail_if_refused = simulation_.one_in(4)};
  return lines_.emplace_back(Line{rpc_->channel(connection, options),
                                  {&handle, handle.peer.value_or(handle.life->node),
                                   options.attempts, options.fail_if_refused}});
}

void RpcUser::follow_lines() {
  for (Line& line : lines_) {
    follow(line);
  }
}

void RpcUser::follow(Line& line) {
  const ConnectionRef connection = line.channel ? line.channel->connection() : nullptr;
  if (connection && connection != line.route.handle->connection.lock()) {
    line.route.handle = &owner_.adopt_redial(connection, *line.route.handle);
  }
}

BufferList RpcUser::tracked(const Buffer& bytes) {
  return bytes.empty() ? BufferList() : process_.tracked(bytes);
}

// The caller.

CallRecord& RpcUser::call(Line& line, const CallPlan& plan, Task then) {
  follow(line);
  CallRecord& call = calls_.add_call(line.route, plan);
  call.began_in = SessionMark::of(*line.route.handle);
  Callback<void(Result<Reply<Answer>>)> done =
      [this, &call, then = std::move(then)](const Result<Reply<Answer>>& result) {
        calls_.completed(call, result);
        if (then) {
          then();
        }
      };
  ids_[call.number] = with_request(call, [&](const auto& request) {
    return line.channel->call<Answer>(request, tracked(call.request_data()), options_of(plan),
                                      std::move(done));
  });
  follow(line);
  call.began_in = SessionMark::of(*line.route.handle);
  return call;
}

void RpcUser::cancel_after(Duration delay, Line& line, CallRecord& call) {
  Task cancel = [this, &line, &call] {
    if (line.channel) {
      simulation_.trace("call{} is cancelled", call.number);
      call.cancel_asked = true;
      line.channel->cancel(ids_.at(call.number));
    }
  };
  delay == Duration() ? cancel() : simulation_.after(delay, std::move(cancel));
}

void RpcUser::quorum(size_t needed, const std::vector<std::pair<Line*, CallPlan>>& calls,
                     bool cancel_rest) {
  Quorum<Answer> quorum(needed, {.cancel_rest = cancel_rest});
  std::vector<CallRecord*> records;
  for (const auto& [line, plan] : calls) {
    CallRecord& call = *records.emplace_back(&calls_.add_call(line->route, plan));
    call.began_in = SessionMark::of(*line->route.handle);
    with_request(call, [&, &channel = *line->channel](const auto& request) {
      quorum.add(channel, request, tracked(call.request_data()), options_of(call.plan));
    });
  }
  QuorumRecord& record = calls_.add_quorum(needed, records);
  std::move(quorum).start([this, &record](const QuorumResult<Answer>& result) {
    std::vector<const Result<Reply<Answer>>*> replies;
    for (const Result<Reply<Answer>>& reply : result.replies) {
      const bool skipped =
          reply.error().code() == Errc::cancelled && reply.error().ran() == Error::Ran::maybe;
      replies.push_back(skipped ? nullptr : &reply);
    }
    calls_.completed(record, result.error, replies);
  });
  follow_lines();
  for (CallRecord* call : records) {
    call->began_in = SessionMark::of(*call->route->handle);
  }
}

StreamRecord& RpcUser::open_stream(Line& line, const StreamPlan& plan) {
  StreamRecord& record = streams_.add_stream(line.route.peer, plan);
  Stream stream = plan.known_method
                      ? line.channel->open_stream(FastRequest{record.number}, plan.options)
                      : line.channel->open_stream(UnknownRequest{record.number}, plan.options);
  follow(line);
  // One that could not be dialled was never open, and is no concern of the oracle's.
  streams_.opened(record, stream.connection()->state() == ConnectionState::closed
                              ? *line.route.handle
                              : owner_.adopt_redial(stream.connection(), *line.route.handle));
  ends_.emplace_back(process_, streams_, record.opener, std::move(stream));
  return record;
}

// The handlers.

void RpcUser::serve(uint64_t call_number, Responder<Answer>&& reply) {
  RunRecord* run = calls_.began(call_number, owner_.handle_of(reply.connection()), reply);
  if (run == nullptr) {
    return;
  }
  const CallPlan& plan = run->call->plan;
  const bool until_cancelled = plan.conduct == CallPlan::Conduct::hold_until_cancelled;
  if (!until_cancelled && plan.answer_after == Duration()) {
    return answer(*run, reply);
  }
  HeldCall& held = held_.emplace_back(HeldCall{run, std::move(reply)});
  if (until_cancelled) {
    held.reply.release_throttle();  // Or it might keep its own cancellation from being read.
  } else {
    simulation_.after(plan.answer_after, [this, &held] { release(held); });
  }
  if (until_cancelled || simulation_.one_in(2)) {
    held.reply.on_cancel([this, &held, until_cancelled] {
      calls_.told(*held.run, held.reply.cancelled());
      calls_.check_patience(*held.run, held.reply.time_left(), true);
      if (until_cancelled) {
        release(held);
      }
    });
  }
}

void RpcUser::release(HeldCall& held) {
  if (held.reply) {
    answer(*held.run, held.reply);
    held.reply = {};
  }
}

void RpcUser::answer(RunRecord& run, Responder<Answer>& reply) {
  const CallRecord& call = *run.call;
  simulation_.trace("call{} is answered", call.number);
  calls_.check_patience(run, reply.time_left(), reply.cancelled());
  run.answered = true;
  if (call.plan.conduct == CallPlan::Conduct::reply) {
    reply({run.number}, tracked(call.reply_data()));
  } else if (call.plan.conduct != CallPlan::Conduct::drop) {
    reply.fail(call.handler_error());
  }
}

void RpcUser::accept(uint64_t stream_number, Stream stream) {
  if (EndRecord* end = streams_.accepted(stream_number, owner_.handle_of(stream.connection()),
                                         accepted_streams_)) {
    ends_.emplace_back(process_, streams_, *end, std::move(stream));
  }
}

void RpcUser::outlive_messenger() {
  rpc_.reset();
  for (HeldCall& held : held_) {
    release(held);
  }
  if (!lines_.empty()) {
    call(simulation_.pick(lines_), {});
    open_stream(simulation_.pick(lines_), {});
  }
  for (StreamUser& end : ends_) {
    end.outlive_messenger();
  }
  for (Line& line : lines_) {
    line.channel.reset();
  }
}

}  // namespace msgr::sim
