#include "tools/selftest/Selftest.h"

#include <fmt/core.h>

#include <algorithm>

#include "tools/common/Json.h"
#include "tools/common/Percentile.h"
#include "tools/common/Requests.h"
#include "tools/selftest/SelftestText.h"
#include "tools/selftest/TestedServer.h"

namespace msgr::tool {
namespace {

size_t parse_bulk_bytes(const std::string& text) {
  const uint64_t bytes = parse_bytes("--size", text);
  if (bytes < kMinBulkBytes || bytes > kMaxRegionBytes / kBulkDepth) {
    throw std::runtime_error(fmt::format("--size cannot be '{}'; it must be from {}K to {}M", text,
                                         kMinBulkBytes >> 10U,
                                         kMaxRegionBytes / kBulkDepth >> 20U));
  }
  return bytes;
}

class SelftestRun {
 public:
  SelftestRun(const CommonArguments& common, const SelftestArguments& arguments)
      : common_(common),
        arguments_(arguments),
        bulk_bytes_(parse_bulk_bytes(arguments.size)),
        steps_(selftest_steps(bulk_bytes_)),
        step_time_(
            Duration(std::chrono::seconds(parse_count("--seconds", arguments.seconds, 86'400, 0))) /
            std::ssize(steps_)) {}

  SelftestReport run() {
    report_.error = run_steps();
    std::string failed;
    for (const StepReport& step : report_.steps) {
      if (step.error) {
        failed += fmt::format("{} failed: {}; ", step.name, step.error.message());
      }
    }
    if (!failed.empty()) {
      failed += report_.error ? "the rest did not run: " + report_.error.message()
                              : "the other steps passed";
      const auto first = std::ranges::find_if(
          report_.steps, [](const StepReport& step) { return static_cast<bool>(step.error); });
      report_.error = {first->error.code(), failed};
    }
    return report_;
  }

 private:
  /// Fails only if it cannot go on.
  Error run_steps() {
    if (Error error = connect()) {
      return error;
    }
    report_.connection = server_->client().info();
    if (!arguments_.json) {
      print_connection(report_);
    }
    const PortCounters counters_before = read_retransmissions(report_.connection.rdma);
    for (const Step& step : steps_) {
      // A step that fails says nothing of the others, so they get a new connection.
      if (Error error = server_ ? Error() : connect()) {
        return error;
      }
      StepReport& result = report_.steps.emplace_back(StepReport{.name = std::string(step.name)});
      result.error = run_step(step, result);
      report_.retransmissions =
          growth(counters_before, read_retransmissions(report_.connection.rdma));
      if (!arguments_.json) {
        print_step(result);
      }
      if (server_->client().interrupted()) {
        return {Errc::closed, "interrupted"};
      }
      if (result.error) {
        server_.reset();
      }
    }
    return {};
  }

  Error connect() {
    server_.emplace(common_, arguments_.client, bulk_bytes_);
    if (const uint64_t most = server_->client().config().get_uint("ms_max_message_bytes");
        bulk_bytes_ > most) {
      return {
          Errc::too_large,
          fmt::format("--size is over the limit of {} bytes that ms_max_message_bytes sets", most)};
    }
    const Result<std::string> version = server_->connect();
    if (!version) {
      return version.error();
    }
    report_.server_version = *version;
    if (server_is_0_1()) {
      note(fmt::format(
          "the server is release {}, which does not tell of its copies or retransmissions and "
          "lacks the newer RDMA paths; upgrade it to test those",
          *version));
    }
    note_stack();
    return {};
  }

  bool server_is_0_1() const { return report_.server_version.starts_with("0.1."); }

  Error run_step(const Step& step, StepReport& result) {
    const Client& client = server_->client();
    result.stack = client.info().stack;
    if (Error error = server_->prepare(step)) {
      return error;
    }
    const Result<uint64_t> server_copied_before = server_copied_bytes();
    if (!server_copied_before) {
      return server_copied_before.error();
    }
    const uint64_t copied_before = client.copied_bytes();
    const TimePoint began_at = std::chrono::steady_clock::now();

    CheckedTraffic::Totals totals;
    Error error = server_->run(step, began_at + step_time_, totals);

    result.seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - began_at).count();
    result.completed = totals.completed;
    result.bytes = totals.bytes;
    result.copied_bytes = client.copied_bytes() - copied_before;
    if (!totals.round_trips.empty()) {
      report_.round_trip = {percentile_us(totals.round_trips, 50),
                            percentile_us(totals.round_trips, 99)};
    }
    if (error) {
      return error;
    }
    if (const std::string stack = client.info().stack; stack != "rdma") {
      result.stack = stack;
    }
    note_stack();
    if (client.reconnects() > 0) {
      note("a socket broke during the test, and the lossless session went on with a new one");
    }
    const Result<uint64_t> server_copied = server_copied_bytes();
    if (server_copied && !server_is_0_1()) {
      result.server_copied_bytes = *server_copied - *server_copied_before;
    }
    return server_copied.error();
  }

  /// Also brings the server's retransmissions up to date.
  Result<uint64_t> server_copied_bytes() {
    if (server_is_0_1()) {
      return uint64_t{0};
    }
    const Result<TestedServer::Status> status = server_->status();
    if (!status) {
      return status.error();
    }
    if (server_counters_before_.empty()) {
      server_counters_before_ = status->retransmissions;
    }
    if (!status->retransmissions.empty()) {
      report_.server_retransmissions = growth(server_counters_before_, status->retransmissions);
    }
    return status->copied_bytes;
  }

  void note_stack() {
    const ConnectionInfo info = server_->client().info();
    if (!info.stack_reason.empty()) {
      note("fell back to TCP: " + info.stack_reason);
    } else if (!info.rdma) {
      note(fmt::format("the stack is {}; to test RDMA, give both ends --ms_type=async+rdma",
                       info.stack));
    } else if (info.secure) {
      note(
          "in secure mode every byte is encrypted, and puts and gets travel in frames; to test "
          "zero copy, use crc mode");
    }
  }

  void note(const std::string& text) {
    if (std::ranges::find(report_.notes, text) == report_.notes.end()) {
      report_.notes.push_back(text);
    }
  }

  const CommonArguments& common_;
  const SelftestArguments& arguments_;
  const size_t bulk_bytes_;
  const std::vector<Step> steps_;
  const Duration step_time_;
  SelftestReport report_;
  PortCounters server_counters_before_;
  std::optional<TestedServer> server_;
};

}  // namespace

Error selftest(const CommonArguments& common, const SelftestArguments& arguments) {
  const SelftestReport report = SelftestRun(common, arguments).run();
  if (arguments.json) {
    fmt::print("{}\n", to_json(report));
  } else {
    print_summary(report);
  }
  return report.error;
}

}  // namespace msgr::tool
