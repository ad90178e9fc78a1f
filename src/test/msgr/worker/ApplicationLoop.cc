#include "test/msgr/worker/ApplicationLoop.h"

#include <poll.h>

#include <stdexcept>

#include "test/msgr/support/Environment.h"

namespace msgr::test {
namespace {

class PollLoop final : public ApplicationLoop {
 public:
  // Only when the descriptor says so, or a lost wake-up would not show.
  void step() override {
    pollfd ready{worker->descriptor(), POLLIN, 0};
    if (poll(&ready, 1, 10) == 1) {
      worker->run_once();
    }
  }
  void run() override {
    run_until([this] { return !worker->in_use(); });
  }
  void in_handler(const std::function<void()>& handler) override { handler(); }
};

}  // namespace

void ApplicationLoop::run_until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("the loop did not do what was due");
    }
    step();
  }
}

std::unique_ptr<ApplicationLoop> make_poll_loop(bool single_thread) {
  auto loop = std::make_unique<PollLoop>();
  loop->worker = *LoopWorker::create({.single_thread = single_thread});
  return loop;
}

}  // namespace msgr::test
