#include "tools/bench/Bench.h"

#include "tools/common/BenchReport.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "tools/bench/BenchDriver.h"
#include "tools/common/Json.h"
#include "tools/common/Percentile.h"
#include "tools/common/Requests.h"

namespace msgr::tool {
namespace {

using Seconds = std::chrono::duration<double>;

using MakeDriver = std::unique_ptr<BenchDriver> (*)(Client&, const BenchPlan&, uint64_t count);

MakeDriver driver_for(std::string_view op) {
  if (op == "send") {
    return make_message_driver;
  }
  if (op == "call") {
    return make_call_driver;
  }
  if (op == "stream") {
    return make_stream_driver;
  }
  if (op == "put" || op == "get") {
    return make_one_sided_driver;
  }
  throw std::runtime_error(
      fmt::format("--op cannot be '{}'; it must be call, stream, send, put or get", op));
}

BenchPlan parse_plan(const BenchArguments& arguments) {
  if (arguments.queued && arguments.op != "send") {
    throw std::runtime_error(
        "--queued needs --op send; calls, streams, puts and gets complete on the worker");
  }
  BenchPlan plan{.op = arguments.op,
                 .sizes = SizeMix("--size", arguments.size),
                 .depth = parse_count("--depth", arguments.depth, 1'000'000),
                 .count = parse_count("--count", arguments.count, 1'000'000'000'000),
                 .connections = parse_count("--connections", arguments.connections, 10'000),
                 .verify = arguments.verify,
                 .queued = arguments.queued};
  if (plan.op == "stream" && plan.sizes.smallest() == 0) {
    throw std::runtime_error(
        "--size must be at least 1 with --op stream, which has no empty chunks");
  }
  return plan;
}

/// A line on a terminal that is rewritten in place, and gone at the end.
class ProgressLine {
 public:
  ProgressLine(uint64_t goal, TimePoint started_at) : goal_(goal), started_at_(started_at) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (on_terminal_) {
      std::fputs("\r\033[K", stderr);
    }
  }

  void show(uint64_t done) const {
    if (on_terminal_) {
      const Seconds passed = std::chrono::steady_clock::now() - started_at_;
      fmt::print(stderr, "\r{:3}%  {} of {}  {:.0f} ops/s\033[K", done * 100 / goal_, done, goal_,
                 static_cast<double>(done) / passed.count());
    }
  }

 private:
  const bool on_terminal_ = isatty(STDERR_FILENO) == 1;
  const uint64_t goal_;
  const TimePoint started_at_;
};

class BenchRun {
 public:
  BenchRun(const CommonArguments& common, const BenchArguments& arguments)
      : make_driver_(driver_for(arguments.op)),
        plan_(parse_plan(arguments)),
        client_(common, arguments.client) {}

  Error connect() {
    if (const uint64_t most = client_.config().get_uint("ms_max_message_bytes");
        plan_.sizes.largest() > most) {
      return {Errc::too_large,
              fmt::format("--size is over the limit of {} bytes; raise ms_max_message_bytes on "
                          "both ends",
                          most)};
    }
    for (uint64_t index = 0; index < plan_.connections; ++index) {
      const uint64_t share = (plan_.count + index) / plan_.connections;
      drivers_.push_back(make_driver_(client_, plan_, share));
      const Result<ConnectionRef> connection = client_.dial(drivers_.back()->dispatcher());
      if (!connection) {
        return connection.error();
      }
      connections_.push_back(*connection);
    }
    return client_.await_connections();
  }

  Error prepare() {
    const Buffer payload = client_.allocate(plan_.sizes.largest() +
                                            (plan_.verify ? BenchDriver::kVerifySpareBytes : 0));
    fill_with_noise(payload.bytes());
    for (size_t index = 0; index < drivers_.size(); ++index) {
      // With a reference count of its own, so that the workers do not contend for one.
      drivers_[index]->prepare(connections_[index], payload.with_release({}));
    }
    return client_.await(drivers_.size(), [this] {
      return std::ranges::count_if(drivers_, [](const auto& driver) { return driver->prepared(); });
    });
  }

  BenchReport measure() {
    const uint64_t copied_before = client_.copied_bytes();

    const TimePoint started_at = std::chrono::steady_clock::now();
    for (const auto& driver : drivers_) {
      driver->start();
    }
    const Error error = await_completions(started_at);
    TimePoint ended_at = error ? std::chrono::steady_clock::now() : started_at;

    const ConnectionInfo info = client_.info();
    BenchReport report{.plan = plan_,
                       .stack = info.stack,
                       .lossy = info.lossy,
                       .secure = info.secure,
                       .reconnects = client_.reconnects(),
                       .copied_bytes = client_.copied_bytes() - copied_before,
                       .error = error};
    client_.stop();

    std::vector<Duration> latencies;
    uint64_t bytes = 0;
    for (const auto& driver : drivers_) {
      report.completed += driver->completed();
      bytes += driver->completed_bytes();
      report.errors += driver->in_flight();
      ended_at = std::max(ended_at, driver->finished_at());
      latencies.insert(latencies.end(), driver->latencies().begin(), driver->latencies().end());
    }
    report.errors = std::max<uint64_t>(report.errors, error ? 1 : 0);
    report.seconds = Seconds(ended_at - started_at).count();
    report.ops_per_s = static_cast<double>(report.completed) / report.seconds;
    report.bytes_per_s = static_cast<double>(bytes) / report.seconds;
    report.p50_us = percentile_us(latencies, 50);
    report.p99_us = percentile_us(latencies, 99);
    return report;
  }

 private:
  Error await_completions(TimePoint started_at) {
    const ProgressLine progress(plan_.count, started_at);
    return client_.await(plan_.count, [&] {
      uint64_t done = 0;
      for (const auto& driver : drivers_) {
        done += driver->completed();
      }
      progress.show(done);
      return done;
    });
  }

  const MakeDriver make_driver_;
  const BenchPlan plan_;
  std::vector<std::unique_ptr<BenchDriver>> drivers_;
  std::vector<ConnectionRef> connections_;
  Client client_;  // Last, so that it stops the callbacks before the drivers go.
};

void print_report(const BenchReport& report) {
  const BenchPlan& plan = report.plan;
  fmt::print("stack       {} ({}, {} mode)\n", report.stack, report.lossy ? "lossy" : "lossless",
             report.secure ? "secure" : "crc");
  fmt::print("work        {} {} bytes, depth {}, {} connection{}{}\n", plan.op,
             plan.sizes.to_string(), plan.depth, plan.connections, plan.connections == 1 ? "" : "s",
             plan.verify ? ", verified" : "");
  fmt::print("completed   {} of {} in {:.3f} s, {} errors, {} reconnects\n", report.completed,
             plan.count, report.seconds, report.errors, report.reconnects);
  fmt::print("rate        {:.0f} ops/s, {:.1f} MB/s\n", report.ops_per_s, report.bytes_per_s / 1e6);
  fmt::print("latency     p50 {:.1f} us, p99 {:.1f} us\n", report.p50_us, report.p99_us);
  fmt::print("copied      {} bytes\n", report.copied_bytes);
}

}  // namespace

Error bench(const CommonArguments& common, const BenchArguments& arguments) {
  BenchRun run(common, arguments);
  if (Error error = run.connect()) {
    return error;
  }
  if (Error error = run.prepare()) {
    return error;
  }
  const BenchReport report = run.measure();
  if (arguments.json) {
    fmt::print("{}\n", to_json(report));
  } else {
    print_report(report);
  }
  return report.error;
}

}  // namespace msgr::tool
