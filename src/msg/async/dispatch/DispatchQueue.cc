#include "msg/async/dispatch/DispatchQueue.h"

#include <algorithm>

#include "msg/os/ExitHalt.h"
#include "msg/os/QuietThread.h"

namespace msgr {
namespace {

/// One message in this many is taken from the other priorities in turn, so that none starves.
constexpr uint64_t kAgingPeriod = 256;
constexpr int kItemsPerWorkerTurn = 16;
/// An inbox keeps up to this many empty levels, to save allocating them again.
constexpr size_t kKeptLevels = 4;

uint8_t priority_of(const Message& message) {
  return static_cast<uint8_t>(std::min(message.priority, kPriorityHighest));
}

}  // namespace

/// The thread is left only if one of its last tasks destroyed the owner, who would have joined it.
DispatchQueue::~DispatchQueue() {
  if (thread_.joinable()) {
    thread_.detach();
  }
}

Error DispatchQueue::start(Deliver deliver, Duration polling) {
  const Lock lock(mutex_);
  deliver_ = std::move(deliver);
  Result<std::thread> thread = start_quiet_thread(
      "msgr-dispatch", [this, alive = weak_from_this().lock(), polling] { run_thread(polling); });
  if (!thread) {
    deliver_ = {};
    return thread.error();
  }
  thread_ = *std::move(thread);
  return {};
}

void DispatchQueue::start_on(std::shared_ptr<Worker> worker, Deliver deliver) {
  const Lock lock(mutex_);
  worker_ = std::move(worker);
  deliver_ = std::move(deliver);
  idle_ = true;
}

void DispatchQueue::push(Inbox& inbox, MessageQueue messages) {
  Lock lock(mutex_);
  if (inbox.discarding_) {
    lock.unlock();  // Dropping a message may call the application.
    return;
  }
  uint64_t bytes = 0;
  messages_ += messages.size();
  while (!messages.empty()) {
    bytes += queue_cost(messages.front());
    if (inbox.parked_.empty()) {
      make_runnable(inbox, messages.pop_front());
    } else {
      inbox.parked_.push_back(messages.pop_front());
    }
  }
  inbox.set_bytes(inbox.bytes() + bytes);
  add_bytes(inbox.paused() ? 0 : static_cast<int64_t>(bytes));
  signal(std::move(lock));
}

bool DispatchQueue::push_event(Inbox& inbox, Task& event) {
  Lock lock(mutex_);
  if (stopped_ || !deliver_) {
    return false;
  }
  inbox.parked_.push_task(std::move(event));
  unpark(inbox);
  signal(std::move(lock));
  return true;
}

void DispatchQueue::make_runnable(Inbox& inbox, MessagePtr message) {
  const auto priority = priority_of(*message);
  Inbox::Level& level = inbox.levels_[priority];
  level.inbox = &inbox;
  level.messages.push_back(std::move(message));
  ++inbox.in_levels_;
  if (!level.is_linked() && !inbox.paused()) {
    rings_[priority].push_back(level);
  }
}

/// Due events run before any message. So once an event is due, the messages behind it may follow.
void DispatchQueue::unpark(Inbox& inbox) {
  while (!inbox.parked_.empty()) {
    if (!inbox.parked_.front_is_task()) {
      make_runnable(inbox, inbox.parked_.pop_front());
    } else if (inbox.in_levels_ == 0) {
      events_.push_task(inbox.parked_.pop_task());
    } else {
      return;
    }
  }
}

void DispatchQueue::set_paused(Inbox& inbox, bool paused) {
  Lock lock(mutex_);
  if (inbox.paused_.exchange(paused) == paused) {
    return;
  }
  for (auto& [priority, level] : inbox.levels_) {
    level.unlink();
    if (!paused && !level.messages.empty()) {
      rings_[priority].push_back(level);
    }
  }
  add_bytes(static_cast<int64_t>(inbox.bytes()) * (paused ? -1 : 1));
  wake_first(lock);
  signal(std::move(lock));
}

void DispatchQueue::discard(Inbox& inbox) {
  MessageQueue dropped;  // Outlives the lock.
  Lock lock(mutex_);
  inbox.discarding_ = true;
  for (auto& [priority, level] : inbox.levels_) {
    dropped.append(level.messages);
  }
  inbox.levels_.clear();
  inbox.in_levels_ = 0;
  while (!inbox.parked_.empty()) {
    if (inbox.parked_.front_is_task()) {
      events_.push_task(inbox.parked_.pop_task());
    } else {
      dropped.push_back(inbox.parked_.pop_front());
    }
  }
  messages_ -= dropped.size();
  const auto bytes = static_cast<int64_t>(inbox.bytes_.exchange(0));
  add_bytes(inbox.paused() ? 0 : -bytes);
  wake_first(lock);
  signal(std::move(lock));
}

bool DispatchQueue::has_room(const std::weak_ptr<RoomWaiter>& waiter) {
  const Lock lock(mutex_);
  if (has_room(0)) {
    return true;
  }
  line_.join({waiter});
  return false;
}

void DispatchQueue::set_limit(uint64_t max_bytes) {
  Lock lock(mutex_);
  max_bytes_ = max_bytes;
  wake_first(lock);
}

void DispatchQueue::leave_line(const std::weak_ptr<RoomWaiter>& waiter) {
  Lock lock(mutex_);
  line_.leave(waiter);
  wake_first(lock);
}

DispatchQueue::Ring* DispatchQueue::next_ring() {
  if (messages_ == 0) {
    return nullptr;  // The ring stays, since the next message is likely to want it.
  }
  const auto first_in_use = [this](auto ring) {
    while (ring != rings_.end() && ring->second.empty()) {
      ring = rings_.erase(ring);
    }
    return ring;
  };
  const auto highest = first_in_use(rings_.begin());
  if (highest == rings_.end()) {
    return nullptr;
  }
  if (++picks_ % kAgingPeriod != 0) {
    return &highest->second;
  }
  auto aged = first_in_use(rings_.upper_bound(last_aged_priority_));
  aged = aged == rings_.end() ? highest : aged;
  last_aged_priority_ = aged->first;
  return &aged->second;
}

bool DispatchQueue::run_one(Lock& lock) {
  if (!events_.empty()) {
    Task event = events_.pop_task();
    lock.unlock();
    std::exchange(event, {})();
    lock.lock();
    return true;
  }
  Ring* ring = next_ring();
  if (ring == nullptr) {
    return false;
  }
  Inbox::Level& level = ring->front();
  Inbox& inbox = *level.inbox;
  MessagePtr message = level.messages.pop_front();
  ring->pop_front();
  if (!level.messages.empty()) {
    ring->push_back(level);
  } else if (inbox.levels_.size() > kKeptLevels) {
    inbox.levels_.erase(priority_of(*message));
  }
  const uint64_t cost = queue_cost(*message);
  inbox.set_bytes(inbox.bytes() - cost);
  --messages_;
  if (--inbox.in_levels_ == 0) {
    unpark(inbox);
  }
  lock.unlock();
  deliver_(std::move(message));
  lock.lock();
  add_bytes(-static_cast<int64_t>(cost));
  wake_first(lock);
  return true;
}

void DispatchQueue::run_thread(Duration polling) {
  Lock lock(mutex_);
  uint64_t picks_at_last_wait = 0;
  while (true) {
    if (run_one(lock)) {
      continue;
    }
    if (finishing_) {
      break;
    }
    idle_ = true;
    // Not after mere events, or it would take a core from a daemon that uses only fast dispatch.
    if (std::exchange(picks_at_last_wait, picks_) != picks_ && polling > Duration::zero()) {
      poll_for(polling, lock);
    }
    work_arrived_.wait(lock, [this] { return !idle_; });
  }
  stop(lock);
}

void DispatchQueue::stop(Lock& lock) {
  stopped_ = true;
  running_last_tasks_ = std::this_thread::get_id();
  std::vector<Task> tasks = std::exchange(last_tasks_, {});
  lock.unlock();
  for (const Task& task : tasks) {
    task();
  }
  tasks.clear();
  lock.lock();
  running_last_tasks_ = {};
  has_stopped_.notify_all();
}

void DispatchQueue::poll_for(Duration polling, Lock& lock) {
  lock.unlock();
  const TimePoint end = std::chrono::steady_clock::now() + polling;
  while (idle_ && std::chrono::steady_clock::now() < end) {
  }
  lock.lock();
}

void DispatchQueue::run_on_worker() {
  Lock lock(mutex_);
  int left = kItemsPerWorkerTurn;
  while (left > 0 && run_one(lock)) {
    --left;
  }
  idle_ = true;
  if (left == 0) {
    signal(std::move(lock));
  } else if (finishing_) {
    stop(lock);
  }
}

void DispatchQueue::add_bytes(int64_t change) {
  bytes_.store(bytes() + static_cast<uint64_t>(change), std::memory_order_relaxed);
}

void DispatchQueue::signal(Lock lock) {
  if (stopped_ || !idle_) {
    return;
  }
  idle_ = false;
  lock.unlock();
  if (worker_) {
    worker_->post([self = shared_from_this()] { self->run_on_worker(); });
  } else {
    work_arrived_.notify_one();
  }
}

void DispatchQueue::wake_first(Lock& lock) {
  if (!line_.empty() && has_room(0)) {
    line_.wake_first(lock);
    lock.lock();
  }
}

void DispatchQueue::finish() {
  Lock lock(mutex_);
  finishing_ = true;
  if (!deliver_) {
    stop(lock);
  }
  signal(std::move(lock));
}

bool DispatchQueue::run_at_end(Task& task) {
  const Lock lock(mutex_);
  if (!stopped_) {
    last_tasks_.push_back(std::move(task));
  }
  return !stopped_;
}

bool DispatchQueue::reached_end() const {
  const Lock lock(mutex_);
  return stopped_;
}

bool DispatchQueue::has_stopped_for_caller() const {
  return stopped_ && (running_last_tasks_ == std::thread::id() ||
                      running_last_tasks_ == std::this_thread::get_id());
}

bool DispatchQueue::stopped() const {
  const Lock lock(mutex_);
  return has_stopped_for_caller();
}

bool DispatchQueue::wait_for_stop(Duration longest) {
  Lock lock(mutex_);
  return has_stopped_.wait_for(lock, longest, [this] { return has_stopped_for_caller(); });
}

void DispatchQueue::wait_until_stopped() {
  Lock lock(mutex_);
  has_stopped_.wait(lock,
                    [this] { return has_stopped_for_caller() || ExitHalt::forbids_waiting(); });
  if (stopped_ && running_last_tasks_ == std::thread::id() && thread_.joinable()) {
    thread_.join();  // It has let go of the mutex for the last time.
  }
}

void DispatchQueue::release_waiters() {
  const Lock lock(mutex_);
  has_stopped_.notify_all();
}

bool DispatchQueue::on_own_thread() const {
  const Lock lock(mutex_);
  return !stopped_ && thread_.get_id() == std::this_thread::get_id();
}

uint64_t DispatchQueue::messages() const {
  const Lock lock(mutex_);
  return messages_;
}

}  // namespace msgr
