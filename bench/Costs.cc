// bench_costs MESSAGES: what a 64-byte message costs on the verbs stand-in, as JSON. Under
// callgrind, the difference between two runs gives its instructions.

#include "test/msgr/costs/Costs.h"

#include <cstdio>
#include <exception>
#include <string>

int main(int argc, char** argv) try {
  using msgr::Policy;
  if (argc != 2) {
    std::fprintf(stderr, "usage: %s MESSAGES\n", argv[0]);
    return 2;
  }
  const msgr::test::Costs costs = msgr::test::count_costs(
      std::stoull(argv[1]), Policy::lossy_client(), Policy::stateless_server());
  std::printf(R"({"allocations":%f,"locks":%f,"doorbells":%f,"send_completions":%f})",
              costs.allocations, costs.locks, costs.doorbells, costs.send_completions);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
