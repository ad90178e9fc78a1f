#include "msg/async/loop/LoopWait.h"

#include <poll.h>

#include "msg/async/loop/EpollWorker.h"

namespace msgr {

LoopWait::LoopWait(const std::vector<std::shared_ptr<Worker>>& workers) {
  for (const std::shared_ptr<Worker>& worker : workers) {
    loops_.push_back({worker});
  }
}

bool LoopWait::run_borrowed() {
  // Short, since a task that goes through a LoopDriver does not show on the descriptor.
  constexpr int kPauseMilliseconds = 1;
  std::vector<pollfd> borrowed;
  bool busy = false;
  for (const Loop& loop : loops_) {
    if (EpollWorker* worker = EpollWorker::from(*loop.worker)) {
      const EpollWorker::Borrowed state = worker->borrow();
      busy = busy || state == EpollWorker::Borrowed::busy;
      if (state != EpollWorker::Borrowed::refused) {
        borrowed.push_back({worker->descriptor(), POLLIN, 0});
      }
    }
  }
  if (!borrowed.empty() && !busy) {
    poll(borrowed.data(), borrowed.size(), kPauseMilliseconds);
  }
  return !borrowed.empty();
}

std::optional<size_t> LoopWait::find_stalled() {
  const TimePoint now = std::chrono::steady_clock::now();  // A worker's own may stand still.
  for (Loop& loop : loops_) {
    if (now - loop.asked_at < kPatience) {
      continue;
    }
    if (!loop.answered->exchange(false)) {
      return &loop - loops_.data();
    }
    loop.asked_at = now;
    loop.worker->post([answered = loop.answered] { *answered = true; });
  }
  return std::nullopt;
}

bool is_in_callback_of(Worker& worker) {
  const EpollWorker* known = EpollWorker::from(worker);
  return known != nullptr ? known->in_callback() : worker.is_current();
}

std::shared_ptr<void> keep_loops_in_use(const std::vector<std::shared_ptr<Worker>>& workers) {
  const auto uses = std::make_shared<std::vector<std::shared_ptr<void>>>();
  for (const std::shared_ptr<Worker>& worker : workers) {
    if (EpollWorker* known = EpollWorker::from(*worker)) {
      uses->push_back(known->keep_in_use());
    }
  }
  return uses;
}

}  // namespace msgr
