#pragma once

#include <msg/Callback.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

namespace objectstore {

/// Threads that may block on the disk. One object's tasks run in order, on one of them. The queues
/// need no limit: a task holds its request, and so its share of the messenger's throttle.
class OpThreads {
 public:
  void post(const std::string& object, msgr::Task task) {
    Shard& shard = shards_[std::hash<std::string>()(object) % shards_.size()];
    const std::lock_guard lock(shard.mutex);
    shard.tasks.push_back(std::move(task));
    shard.posted.notify_one();
  }

 private:
  struct Shard {
    msgr::Task next(const std::stop_token& stop) {
      std::unique_lock lock(mutex);
      if (!posted.wait(lock, stop, [this] { return !tasks.empty(); })) {
        return {};
      }
      msgr::Task task = std::move(tasks.front());
      tasks.pop_front();
      return task;
    }

    std::mutex mutex;
    std::condition_variable_any posted;
    std::deque<msgr::Task> tasks;
    std::jthread thread{[this](const std::stop_token& stop) {
      while (const msgr::Task task = next(stop)) {
        task();
      }
    }};
  };

  std::array<Shard, 4> shards_;
};

}  // namespace objectstore
