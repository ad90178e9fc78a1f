#include "msg/async/rdma/device/DeviceThread.h"

#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "msg/os/QuietThread.h"

namespace msgr::rdma {

struct DeviceThread::State {
  static constexpr std::chrono::seconds kLinger{2};

  /// Returns with the lock held, and no task left.
  void run_tasks(std::unique_lock<std::mutex>& lock) {
    while (!tasks.empty()) {
      Task task = std::move(tasks.front());
      tasks.pop_front();
      lock.unlock();
      task();
      task = {};
      lock.lock();
      --unfinished;
    }
  }

  void run_thread() {
    std::unique_lock lock(mutex);
    while (wake.wait_for(lock, kLinger, [this] { return stopping || !tasks.empty(); }) &&
           !tasks.empty()) {
      run_tasks(lock);
    }
    running = false;
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::deque<Task> tasks;
  size_t unfinished = 0;
  bool running = false;  // Some thread will come to a task that is added now.
  bool stopping = false;
  std::thread thread;
};

DeviceThread::DeviceThread() : process_(getpid()), state_(std::make_shared<State>()) {}

DeviceThread::~DeviceThread() {
  if (getpid() != process_) {
    ExitHalt::keep(std::move(state_));  // Its thread, and whoever held its lock, are the parent's.
    return;
  }
  std::unique_lock lock(state_->mutex);
  state_->stopping = true;
  std::thread thread = std::move(state_->thread);
  lock.unlock();
  state_->wake.notify_one();
  if (thread.get_id() == std::this_thread::get_id()) {
    thread.detach();
  } else if (thread.joinable()) {
    thread.join();
  }
}

void DeviceThread::post(Task task) {
  if (getpid() != process_) {
    ExitHalt::keep(std::make_shared<Task>(std::move(task)));
    return;
  }
  const std::shared_ptr<State> state = state_;
  std::unique_lock lock(state->mutex);
  state->tasks.push_back(std::move(task));
  ++state->unfinished;
  if (state->running) {
    lock.unlock();
    state->wake.notify_one();
    return;
  }
  if (state->thread.joinable()) {
    state->thread.join();  // It has only to return.
  }
  Result<std::thread> thread = start_quiet_thread("msgr-rdma", [state] { state->run_thread(); });
  state->running = true;
  if (thread) {
    state->thread = *std::move(thread);
  } else {
    state->run_tasks(lock);
    state->running = false;
  }
}

bool DeviceThread::is_idle() const {
  const std::lock_guard lock(state_->mutex);
  return state_->unfinished == 0;
}

}  // namespace msgr::rdma
