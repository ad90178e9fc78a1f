#include "tools/stats/Diagnosis.h"

#include <array>

#include "tools/stats/Brief.h"

namespace msgr::tool {
namespace {

constexpr std::chrono::milliseconds kStuckWorker{200};
constexpr std::chrono::milliseconds kSlowHandler{1};

constexpr auto kReadingLimits = std::to_array<std::pair<uint64_t Counters::*, std::string_view>>({
    {&Counters::connection_throttle_stalls, "the policy's connection_throttle_*"},
    {&Counters::type_throttle_stalls, "the policy's throttle_*"},
    {&Counters::dispatch_throttle_stalls, "ms_dispatch_throttle_bytes"},
    {&Counters::receive_budget_stalls, "ms_receive_budget_bytes"},
});

class Examination {
 public:
  Examination(const ConnectionSample& connection, const ConnectionStats& before)
      : connection_(connection), now_(connection.stats), before_(before) {}

  std::optional<Finding> socket() const {
    const std::string& error = connection_.last_error;
    if (connection_.state == "connecting") {
      return Finding{error.empty() ? "connecting" : "awaiting reconnect", error};
    }
    if (connection_.state == "standby") {
      return Finding{now_.send_queue_bytes > 0 ? "awaiting reconnect" : "in standby", error};
    }
    if (added(&Counters::reconnects) > 0) {
      return Finding{"just reconnected", error};
    }
    return {};
  }

  std::optional<Finding> reading() const {
    if (now_.waiting_for == "paused") {
      return Finding{"paused", "the daemon called pause_delivery()"};
    }
    if (!now_.waiting_for.empty()) {
      return Finding{"throttled", now_.waiting_for};
    }
    for (const auto& [stalls, limit] : kReadingLimits) {
      if (added(stalls) > 0) {
        return Finding{"throttled at times", std::string(limit)};
      }
    }
    return {};
  }

  std::optional<Finding> handler() const {
    Histogram times = growth(now_.latencies.handler, before_.latencies.handler);
    // A very slow one may not have returned in the meantime.
    if (times.count() == 0 && now_.dispatch_queue_bytes > 0 && now_.waiting_for != "paused") {
      times = now_.latencies.handler;
    }
    const Duration mean = times.sum / std::max<int64_t>(static_cast<int64_t>(times.count()), 1);
    if (mean < kSlowHandler) {
      return {};
    }
    return Finding{"slow handler", brief(mean) + " each"};
  }

  std::optional<Finding> dispatch() const {
    if (now_.dispatch_queue_bytes == 0 || before_.dispatch_queue_bytes == 0 ||
        now_.waiting_for == "paused") {
      return {};
    }
    const Histogram waits = growth(now_.latencies.receive, before_.latencies.receive);
    if (waits.count() == 0) {
      return Finding{"awaiting dispatch", "the dispatch thread is stuck, or busy with others"};
    }
    if (waits.quantile(0.5) >= 10 * kSlowHandler) {
      return Finding{"awaiting dispatch", brief(waits.quantile(0.5))};
    }
    return {};
  }

  std::optional<Finding> sending() const {
    const std::string cause = connection_.stack == "rdma"  ? "out of RDMA credit or send buffers"
                              : connection_.stack == "shm" ? "the ring in shared memory is full"
                                                           : "the socket's window is full";
    const bool none_finished = now_.latencies.send.count() == before_.latencies.send.count();
    const bool stands_still = none_finished && added(&Counters::messages_sent) == 0;
    if (now_.send_stalled && before_.send_stalled && stands_still &&
        added(&Counters::send_stalls) == 0) {
      return Finding{"peer not reading", cause};
    }
    if (now_.send_stalled || added(&Counters::send_stalls) > 0) {
      return Finding{"peer or network behind", cause + " at times"};
    }
    if (connection_.state == "ready" && !connection_.lossy && now_.send_queue_bytes > 0 &&
        before_.send_queue_bytes > 0 && none_finished) {
      return Finding{"peer not acknowledging"};
    }
    return {};
  }

  std::optional<Finding> stack() const {
    if (connection_.stack_reason.empty()) {
      return {};
    }
    return Finding{"fell back to TCP", connection_.stack_reason};
  }

 private:
  uint64_t added(uint64_t Counters::* counter) const {
    return growth(now_.counters.*counter, before_.counters.*counter);
  }

  const ConnectionSample& connection_;
  const ConnectionStats& now_;
  const ConnectionStats& before_;
};

}  // namespace

std::optional<Finding> diagnose_worker(const MessengerSample& messenger, size_t worker) {
  if (worker >= messenger.unresponsive.size() || messenger.unresponsive[worker] < kStuckWorker) {
    return {};
  }
  return Finding{fmt::format("worker {} stuck", worker),
                 brief(messenger.unresponsive[worker]) + " or more"};
}

std::vector<Finding> diagnose(const MessengerSample& messenger, const ConnectionSample& connection,
                              const ConnectionStats& before) {
  const Examination examination(connection, before);
  std::vector<Finding> findings;
  for (const std::optional<Finding>& finding :
       {diagnose_worker(messenger, connection.stats.worker), examination.socket(),
        examination.reading(), examination.handler(), examination.dispatch(), examination.sending(),
        examination.stack()}) {
    if (finding) {
      findings.push_back(*finding);
    }
  }
  return findings;
}

}  // namespace msgr::tool
