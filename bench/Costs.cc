// bench_costs MESSAGES MIN_BYTES MAX_BYTES [throttled|queued|tagged]: what a message costs on the
// verbs stand-in, as JSON. costs.py also runs it under callgrind, for its instructions.

#include "test/msgr/costs/Costs.h"

#include <cstdio>
#include <exception>
#include <string>

int main(int argc, char** argv) try {
  const std::string mode = argc == 5 ? argv[4] : "";
  if (argc != 4 && mode != "throttled" && mode != "queued" && mode != "tagged") {
    std::fprintf(stderr, "usage: %s MESSAGES MIN_BYTES MAX_BYTES [throttled|queued|tagged]\n",
                 argv[0]);
    return 2;
  }
  const msgr::test::Costs costs = msgr::test::count_costs({.messages = std::stoull(argv[1]),
                                                           .min_bytes = std::stoull(argv[2]),
                                                           .max_bytes = std::stoull(argv[3]),
                                                           .throttled = mode == "throttled",
                                                           .queued = mode == "queued",
                                                           .tagged = mode == "tagged"});
  std::printf(R"({"allocations":%f,"locks":%f,"doorbells":%f,"send_completions":%f})",
              costs.allocations, costs.locks, costs.doorbells, costs.send_completions);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
