#include "test/msgr/sim/scenario/RpcTraffic.h"

namespace msgr::sim {

RpcUser::Line* RpcTraffic::any_line(SimNode& node) {
  RpcUser* user = node.rpc();
  if (user == nullptr || !node.running()) {
    return nullptr;
  }
  if (!user->lines().empty() && dice_.one_in(2)) {
    return &dice_.pick(user->lines());
  }
  if (dice_.one_in(12)) {
    return &user->line_on(node.loopback());
  }
  SimNode& other = world_.other_than(node);
  const ConnectionRef connection = World::can_dial(node, other) && !dice_.one_in(4)
                                       ? world_.connect(node, other)
                                       : world_.any_connection(node);
  return connection ? &user->line_on(connection) : nullptr;
}

/// About as long as a round trip, or as a trouble.
Duration RpcTraffic::any_delay() {
  return dice_.up_to(dice_.one_in(2) ? 4 * cluster_.network.weather.max_latency
                                     : 4 * world_.pace());
}

CallPlan RpcTraffic::any_call() {
  using enum CallPlan::Conduct;
  using enum CallPlan::Method;
  constexpr std::array kConducts{reply, reply, reply, reply, fail, drop, hold_until_cancelled};
  const auto any_size = [this] {
    return dice_.one_in(2) ? dice_.up_to(world_.max_data_bytes()) : 0;
  };
  const CallPlan plan{.method = dice_.one_in(16)  ? unknown
                                : dice_.one_in(2) ? fast
                                                  : queued,
                      .conduct = dice_.pick(kConducts),
                      .answer_after = dice_.one_in(2) ? any_delay() : Duration(),
                      .request_bytes = any_size(),
                      .reply_bytes = any_size(),
                      .timeout = dice_.one_in(3) ? any_delay() - 1ns : 100ms + dice_.up_to(8s),
                      .priority = world_.any_priority(),
                      .idempotent = dice_.one_in(3)};
  world_.expect_bytes(plan.request_bytes + plan.reply_bytes);
  return plan;
}

void RpcTraffic::calls(SimNode& node) {
  RpcUser::Line* line = any_line(node);
  if (line == nullptr) {
    return;
  }
  // The replies to such a volley all want send room at once.
  const bool volley = dice_.one_in(8);
  const CallPlan same{.answer_after = any_delay(), .reply_bytes = 1000, .timeout = 8s};
  for (uint64_t left = volley ? 5 : dice_.up_to(6); left > 0; --left) {
    if (volley) {
      world_.expect_bytes(same.reply_bytes);
      node.rpc()->call(*line, same);
    } else {
      call(node, *line, dice_.one_in(4) ? 2 : 0);
    }
  }
}

/// Each follower is made inside the completion before it.
void RpcTraffic::call(SimNode& node, RpcUser::Line& line, int followers) {
  CallPlan plan = any_call();
  const bool endless = dice_.one_in(4);
  plan.timeout = endless ? Duration::max() : plan.timeout;
  CallRecord& made = node.rpc()->call(line, plan, [this, &node, &line, followers] {
    if (followers > 0) {
      call(node, line, followers - 1);
    }
  });
  if (dice_.one_in(6) || (endless && plan.conduct == CallPlan::Conduct::hold_until_cancelled)) {
    node.rpc()->cancel_after(dice_.one_in(4) ? Duration() : any_delay(), line, made);
  }
}

void RpcTraffic::quorum(SimNode& node) {
  std::vector<std::pair<RpcUser::Line*, CallPlan>> calls;
  for (uint64_t left = dice_.up_to(5); left > 0; --left) {
    if (RpcUser::Line* line = any_line(node)) {
      calls.emplace_back(line, any_call());
    }
  }
  if (!calls.empty()) {
    node.rpc()->quorum(dice_.up_to(calls.size()), calls, !dice_.one_in(4));
  }
}

EndPlan RpcTraffic::any_end() {
  const size_t bytes = dice_.one_in(4) ? 0 : dice_.up_to(World::kMostStreamBytes);
  world_.expect_bytes(2 * bytes);
  return {.bytes = bytes,
          .most_in_a_write = 1 + bytes / dice_.up_to(6),
          .operations_at_once = dice_.up_to(3),
          .longest_pause = dice_.one_in(2) ? std::min<Duration>(any_delay(), 1s) : Duration(),
          .resizes_window = dice_.one_in(4),
          .writes_after_close = dice_.one_in(16),
          .fate = !dice_.one_in(6)  ? EndPlan::Fate::finish
                  : dice_.one_in(2) ? EndPlan::Fate::abort
                                    : EndPlan::Fate::drop,
          .fate_after = any_delay()};
}

void RpcTraffic::stream(SimNode& node) {
  if (RpcUser::Line* line = any_line(node)) {
    StreamPlan plan{!dice_.one_in(16), world_.any_stream_options(), any_end(), any_end()};
    // Only one end, since nobody reads from a stream that has been dropped.
    if (dice_.one_in(6)) {
      plan.opener.fate = EndPlan::Fate::drop_while_closing;
    }
    node.rpc()->open_stream(*line, plan);
  }
}

/// A connection may yet fall to an earlier fault, so each gets more than one try.
void RpcTraffic::probe() {
  constexpr int kTries = 10;
  for (NodeId id = 0; id < cluster_.size(); ++id) {
    SimNode& node = cluster_[id];
    for (size_t index = 0; node.rpc() != nullptr && index < node.rpc()->lines().size(); ++index) {
      RpcUser::Line& line = node.rpc()->lines()[index];
      // A dial's deadline is kept for the next dial, and may be too short for any.
      bool works = (line.route.peer != id && !World::can_dial(node, cluster_[line.route.peer])) ||
                   line.route.handle->history.deadline != Duration::max();
      const bool with_stream = dice_.one_in(4);
      for (int tries = 0; !works && dice_.failure().empty(); ++tries) {
        if (tries == kTries) {
          dice_.fail("stuck: the channel of {} does not work on a healthy network",
                     line.route.handle->name());
        }
        dice_.run_for(tries * 1s);
        works = call_succeeds(node, line) && (!with_stream || stream_succeeds(node, line));
      }
    }
  }
  cluster_.settle();
}

bool RpcTraffic::round_trip(SimNode& from, SimNode& to) {
  return from.rpc() == nullptr ||
         call_succeeds(from, from.rpc()->line_on(world_.connect(from, to)));
}

bool RpcTraffic::call_succeeds(SimNode& node, RpcUser::Line& line) {
  const CallRecord& call = node.rpc()->call(
      line, {.method = dice_.one_in(2) ? CallPlan::Method::fast : CallPlan::Method::queued,
             .request_bytes = 100,
             .reply_bytes = 100});
  const bool answerable = cluster_[line.route.peer].rpc() != nullptr;
  return dice_.run_until([&] { return call.result.has_value(); }) &&
         call.result->code() == (answerable ? Errc::ok : Errc::not_supported);
}

bool RpcTraffic::stream_succeeds(SimNode& node, RpcUser::Line& line) {
  if (cluster_[line.route.peer].rpc() == nullptr) {
    return true;
  }
  const StreamRecord& stream =
      node.rpc()->open_stream(line, {.opener = {.bytes = 1500}, .acceptor = {.bytes = 100}});
  cluster_.settle();
  // The acceptor's stall_timeout may be too short for this network.
  return (stream.opener.finished() && stream.acceptor.finished()) || stream.acceptor.stalled;
}

}  // namespace msgr::sim
