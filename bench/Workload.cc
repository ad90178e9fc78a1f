#include "Workload.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace bench {
namespace {

/// 0 unless `text` is a number up to `max`.
uint64_t number_up_to(std::string_view text, uint64_t max) {
  uint64_t number = 0;
  const char* stop = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  return stop == text.data() + text.size() && number <= max ? number : 0;
}

}  // namespace

Workload parse_workload(int argc, char** argv) {
  // At this depth the replies still fit a socket's buffer, and a batch fits one call.
  constexpr uint64_t kMaxDepth = 256;
  Workload workload;
  if (argc == 4 || argc == 5) {
    const bool poll = argc == 5 && std::string_view(argv[4]) == "poll";
    workload = {number_up_to(argv[1], 256 << 20), number_up_to(argv[2], kMaxDepth),
                number_up_to(argv[3], UINT64_MAX), poll,
                argc == 4 || poll ? 1 : number_up_to(argv[4], 1000)};
  }
  if (workload.size == 0 || workload.depth == 0 || workload.count == 0 ||
      workload.connections == 0) {
    std::fprintf(
        stderr, "usage: %s SIZE DEPTH COUNT [poll|CONNECTIONS]\n%s\n", argv[0],
        "SIZE is in bytes, from 1 to 256 MiB; DEPTH is from 1 to 256; CONNECTIONS up to 1000.");
    std::exit(2);
  }
  return workload;
}

void require(bool ok, const char* what) {
  if (!ok) {
    std::perror(what);
    std::_Exit(1);
  }
}

void fork_server(const std::function<void()>& serve) {
  const pid_t parent = getpid();
  const pid_t child = fork();
  require(child >= 0, "fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) {
      serve();
    }
    std::_Exit(0);
  }
}

void measure(const Workload& workload, const std::function<void(uint64_t count)>& exchange) {
  exchange(workload.connections);
  const auto start = std::chrono::steady_clock::now();
  exchange(workload.count);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("{\"completed\":%lu,\"ops_per_s\":%.2f}\n", workload.count,
              static_cast<double>(workload.count) / time.count());
}

}  // namespace bench
