// Aims the Worker contract suite at the library's workers.

#include <thread>

#include "msg/async/ThreadWorker.h"
#include "test/msgr/worker/ApplicationLoop.h"
#include "test/msgr/worker/contract/WorkerSubject.h"

namespace msgr::test {
namespace {

RunningWorker on_own_thread(Duration polling) {
  const auto worker = ThreadWorker::create({.polling = polling});
  worker->start().check();
  return {.worker = worker, .stop = [worker] { worker->stop(); }};
}

RunningWorker on_test_thread(const std::shared_ptr<ApplicationLoop>& loop) {
  return {.worker = loop->worker,
          .stop = [loop, in_use = loop->worker->keep_in_use()] { loop->worker->stop(); },
          .drive = [loop] { loop->step(); }};
}

RunningWorker on_three_threads(const std::shared_ptr<ApplicationLoop>& loop) {
  struct Threads {
    std::vector<std::jthread> threads;
    std::shared_ptr<void> in_use;  // Goes first, which ends the threads.
  };
  auto running = std::make_shared<Threads>();
  running->in_use = loop->worker->keep_in_use();
  while (running->threads.size() < 3) {
    running->threads.emplace_back([loop] { loop->run(); });
  }
  return {.worker = loop->worker, .stop = [loop, running]() mutable {
            running.reset();
            loop->worker->stop();
          }};
}

}  // namespace

std::vector<WorkerSubject> worker_contract_subjects() {
  return {{"sleeping", [] { return on_own_thread({}); }},
          {"spinning", [] { return on_own_thread(std::chrono::microseconds(100)); }},
          {"poll_loop", [] { return on_test_thread(make_poll_loop(false)); }},
          {"asio_single_thread", [] { return on_test_thread(make_asio_loop(true)); }},
          {"asio_three_threads", [] { return on_three_threads(make_asio_loop(false)); }}};
}

}  // namespace msgr::test
