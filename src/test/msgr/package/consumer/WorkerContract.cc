// All that it takes to run the installed Worker contract suite.

#include <msg/async/ThreadWorker.h>
#include <test/msgr/worker/contract/WorkerSubject.h>

std::vector<msgr::test::WorkerSubject> msgr::test::worker_contract_subjects() {
  const auto start = [] {
    const auto worker = ThreadWorker::create();
    worker->start().check();
    return RunningWorker{.worker = worker, .stop = [worker] { worker->stop(); }};
  };
  return {{.name = "installed", .start = start}};
}
