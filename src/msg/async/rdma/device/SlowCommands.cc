#include "msg/async/rdma/device/SlowCommands.h"

#include <list>
#include <mutex>

namespace msgr::rdma {

/// Results wait here and not in the worker's queue, where they could outlive the open device.
struct SlowCommands::Mailbox {
  explicit Mailbox(Worker& recipient) : worker(&recipient) {}

  void hand_over_one() {
    std::unique_lock lock(mutex);
    if (!results.empty()) {
      Task result = std::move(results.front());
      results.pop_front();
      lock.unlock();
      result();
    }
  }

  std::mutex mutex;
  Worker* worker;  // Null once the owner has gone.
  std::list<Task> results;
};

SlowCommands::SlowCommands(Device& device, Worker& worker)
    : device_(device), mailbox_(std::make_shared<Mailbox>(worker)) {}

SlowCommands::~SlowCommands() {
  std::unique_lock lock(mailbox_->mutex);
  mailbox_->worker = nullptr;
  std::list<Task> results = std::exchange(mailbox_->results, {});
  lock.unlock();
  if (!results.empty()) {
    discard(std::move(results));
  }
}

void SlowCommands::deliver(const std::shared_ptr<Mailbox>& mailbox, Task result) {
  const std::lock_guard lock(mailbox->mutex);
  if (mailbox->worker != nullptr) {
    mailbox->results.push_back(std::move(result));
    mailbox->worker->post([mailbox] { mailbox->hand_over_one(); });
  }
}

}  // namespace msgr::rdma
