// msgr_sim: runs seeded scenarios. See docs/simulator.md.

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <optional>
#include <span>

#include "msg/Log.h"
#include "test/msgr/sim/scenario/Scenario.h"

namespace {

constexpr std::string_view kUsage = R"(usage: msgr_sim [--seeds N] [--first N] [--failures N]
       msgr_sim --seed N

  --seeds N     run N seeds (2000)
  --first N     begin with seed N (1)
  --failures N  stop after N seeds have failed (1)
  --seed N      replay one seed, with a trace
)";

struct SimArguments {
  uint64_t seeds = 2000;
  uint64_t first = 1;
  uint64_t failures = 1;
  bool tracing = false;
};

std::optional<SimArguments> parse_sim_arguments(std::span<char*> words) {
  SimArguments arguments;
  for (; !words.empty(); words = words.subspan(2)) {
    const std::string_view flag = words[0];
    uint64_t* target = flag == "--seeds"                       ? &arguments.seeds
                       : flag == "--first" || flag == "--seed" ? &arguments.first
                       : flag == "--failures"                  ? &arguments.failures
                                                               : nullptr;
    if (target == nullptr) {
      fmt::print(stderr, "msgr_sim: there is no flag {}\n", msgr::printable(flag));
      return std::nullopt;
    }
    const std::string_view text = words.size() > 1 ? words[1] : "";
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), *target);
    if (error != std::errc() || end != text.data() + text.size() || *target == 0) {
      fmt::print(stderr, "msgr_sim: {} needs a whole number from 1\n", flag);
      return std::nullopt;
    }
    arguments.tracing |= flag == "--seed";
  }
  arguments.seeds = arguments.tracing ? 1 : arguments.seeds;
  return arguments;
}

// Written before each run, since a signal handler cannot format.
std::array<char, 64> crash_note;
size_t crash_note_bytes = 0;

void name_the_seed(int signal) {
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, crash_note.data(), crash_note_bytes);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

/// Returns false if so many seeds should have reached a path, and did not.
bool report_paths(const msgr::sim::PathCounts& paths, uint64_t seeds) {
  constexpr uint64_t kEnoughSeeds = 1000;
  bool all_reached = true;
  for (size_t index = 0; seeds >= kEnoughSeeds && index < paths.counts.size(); ++index) {
    const uint64_t count = paths.counts[index];
    fmt::print("{:>10} {}{}\n", count, msgr::sim::kPathNames[index],
               count == 0 ? ": FAILED, as no seed got there" : "");
    all_reached &= count > 0;
  }
  return all_reached;
}

}  // namespace

/// Has a sanitizer's report end in SIGABRT, so that it names its seed too.
extern "C" const char* __asan_default_options() {  // NOLINT(bugprone-reserved-identifier)
  return "abort_on_error=1";
}

int main(int argc, char** argv) {
  const std::span<char*> words(argv + 1, argc - 1);
  if (words.size() == 1 && words[0] == std::string_view("--help")) {
    fmt::print("{}", kUsage);
    return 0;
  }
  const std::optional<SimArguments> arguments = parse_sim_arguments(words);
  if (!arguments) {
    fmt::print(stderr, "{}", kUsage);
    return 2;
  }
  std::signal(SIGABRT, name_the_seed);
#ifndef __SANITIZE_ADDRESS__
  std::signal(SIGSEGV, name_the_seed);
#endif

  msgr::sim::Tally tally;
  uint64_t runs = 0;
  uint64_t failures = 0;
  for (; runs < arguments->seeds && failures < arguments->failures; ++runs) {
    const uint64_t seed = arguments->first + runs;
    crash_note_bytes =
        fmt::format_to_n(crash_note.data(), crash_note.size(), "seed {} crashed\n", seed).size;
    const msgr::sim::Verdict verdict = msgr::sim::run_scenario(seed, arguments->tracing);
    tally += verdict.tally;
    if (!verdict.failure.empty()) {
      ++failures;
      fmt::print("seed {} failed: {}\n", seed, verdict.failure);
      std::fflush(stdout);
    }
  }
  const bool all_reached = report_paths(tally.paths, runs);
  fmt::print(
      "{} seeds, {} failed: {} messages written on {} sockets, {} sessions resumed, {} found "
      "gone, {} dial races\n",
      runs, failures, tally.messages, tally.sockets, tally.reconnects, tally.restarts, tally.races);
  return failures == 0 && all_reached ? 0 : 1;
}
