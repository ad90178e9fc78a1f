#include "msg/async/protocol/Liveness.h"

#include <fmt/core.h>

#include <algorithm>

namespace msgr::protocol {
namespace {

constexpr uint64_t kProgressBytes = uint64_t{1} << 20U;
/// A message that will be complete within this many stall timeouts may finish. If it were cut, it
/// would be sent again, and two messages that share a throttle could cut each other for ever.
constexpr uint64_t kPeriodsToFinish = 16;
/// Applies even if the peer asks for heartbeats more often.
constexpr Duration kShortestHeartbeatInterval = std::chrono::milliseconds(10);

TimePoint deadline(TimePoint since, Duration limit) {
  return limit == Duration::zero() ? TimePoint::max() : since + limit;
}

Error timeout_of(std::string_view what, Duration limit, std::string_view option) {
  return {Errc::timed_out, fmt::format("{} for {} s ({})", what,
                                       std::chrono::duration<double>(limit).count(), option)};
}

}  // namespace

void Liveness::send_heartbeats_every(Duration interval) {
  heartbeat_interval_ =
      interval == Duration::zero() ? interval : std::max(interval, kShortestHeartbeatInterval);
}

void Liveness::set_limits(const Limits& limits, TimePoint now) {
  if (limits.silence != limits_.silence) {
    last_heard_ = now;
  }
  limits_ = limits;
}

void Liveness::on_partial_message(TimePoint now, uint64_t total_bytes) {
  last_active_ = now;
  if (!progress_ || total_bytes - progress_->bytes_then >= kProgressBytes) {
    progress_ = {now, total_bytes, total_bytes};
  }
  progress_->bytes_now = total_bytes;
}

/// Slow peers that share one network link must not all be cut, or none would ever finish. So while
/// waiting connections are still being admitted, it is enough that the messages which hold memory
/// bring kProgressBytes together.
Error Liveness::judge_progress(TimePoint now, const Demand& demand) {
  const Progress past = *progress_;
  const uint64_t brought = past.bytes_now - past.bytes_then;
  if (brought == 0) {
    return timeout_of("a message has made no progress", limits_.stall, "ms_receive_stall_timeout");
  }
  if (demand.awaited && brought * kPeriodsToFinish < demand.own_bytes &&
      (brought * demand.holders < kProgressBytes || past.turns_then == demand.turns)) {
    return timeout_of("others wait for memory, and a message has made too little progress",
                      limits_.stall, "ms_receive_stall_timeout");
  }
  progress_ = {now, past.bytes_now, past.bytes_now,
               demand.awaited ? std::optional(demand.turns) : std::nullopt};
  return {};
}

Liveness::Verdict Liveness::check(TimePoint now, bool holding, const Demand& demand) {
  // A very late check means that this process was stopped, and has not yet read what the peer sent
  // meanwhile. The peer then gets more time, but not at two checks in a row.
  const Duration late = now - std::min(now, next_check());
  const Duration allowed = limits_.silence > Duration::zero() ? limits_.silence : limits_.stall;
  excused_ = !excused_ && late > allowed / kHeartbeatsPerTimeout;
  if (excused_) {
    last_heard_ = std::min(now, last_heard_ + late + allowed / kHeartbeatsPerTimeout);
    if (progress_) {
      progress_->since = now;
    }
  }
  if (holding) {
    last_heard_ = last_active_ = now;
  }

  Verdict verdict;
  if (now >= deadline(last_heard_, limits_.silence)) {
    verdict.timeout =
        timeout_of("the peer has been silent", limits_.silence, "ms_heartbeat_timeout");
  } else if (progress_ && now >= deadline(progress_->since, limits_.stall)) {
    verdict.timeout = judge_progress(now, demand);
  } else if (now >= deadline(last_active_, limits_.idle)) {
    verdict.timeout =
        timeout_of("the connection has been idle", limits_.idle, "ms_connection_idle_timeout");
  } else if (now >= deadline(last_heartbeat_, heartbeat_interval_)) {
    last_heartbeat_ = now;
    verdict.send_heartbeat = true;
  }
  return verdict;
}

TimePoint Liveness::next_check() const {
  return std::min({deadline(last_heard_, limits_.silence), deadline(last_active_, limits_.idle),
                   deadline(last_heartbeat_, heartbeat_interval_),
                   progress_ ? deadline(progress_->since, limits_.stall) : TimePoint::max()});
}

}  // namespace msgr::protocol
