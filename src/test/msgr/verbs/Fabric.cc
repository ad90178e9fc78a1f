// The life of objects, and what every verb has in common.
#include "test/msgr/verbs/Fabric.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace msgr::standin {

Fabric& fabric() {
  // Never destroyed, since a test's static objects may outlive it otherwise.
  static auto* const instance = new Fabric;
  return *instance;
}

int violate(Breach breach, std::string_view text, int error) {
  constexpr size_t kMaxViolations = 100;
  if (fabric().violations.size() < kMaxViolations) {
    fabric().violations.push_back({breach, std::string(text)});
  }
  return error;
}

EventQueue::EventQueue() : fd_(eventfd(0, EFD_CLOEXEC)) {}

EventQueue::~EventQueue() { close(fd_); }

void EventQueue::push(const Event& event) {
  events_.push_back(event);
  eventfd_write(fd_, 1);
}

std::optional<EventQueue::Event> EventQueue::pop(std::unique_lock<std::mutex>& lock) {
  while (events_.empty()) {
    if ((fcntl(fd_, F_GETFL) & O_NONBLOCK) != 0) {
      errno = EAGAIN;
      return std::nullopt;
    }
    pollfd readable{fd_, POLLIN, 0};
    lock.unlock();
    poll(&readable, 1, -1);
    lock.lock();
  }
  const Event event = events_.front();
  events_.pop_front();
  clear_if_empty();
  return event;
}

void EventQueue::forget(const void* about) {
  if (std::erase_if(events_, [&](const Event& event) { return event.about == about; }) > 0) {
    clear_if_empty();
  }
}

void EventQueue::clear_if_empty() {
  if (eventfd_t count = 0; events_.empty()) {
    eventfd_read(fd_, &count);
  }
}

namespace {
thread_local int calls_in_progress = 0;

void count_if_slow(std::string_view verb) {
  if (verb != "ibv_reg_mr" && verb != "ibv_dereg_mr" && verb != "ibv_alloc_mw" &&
      verb != "ibv_dealloc_mw") {
    return;
  }
  std::array<char, 16> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  const std::thread::id thread = std::this_thread::get_id();
  for (SlowCalls& calls : fabric().slow_calls) {
    if (calls.thread == thread && calls.verb == verb && calls.thread_name == name.data()) {
      ++calls.count;
      return;
    }
  }
  fabric().slow_calls.push_back({std::string(verb), thread, name.data(), 1});
}
}  // namespace

Call::Presence::Presence() { ++calls_in_progress; }
Call::Presence::~Presence() { --calls_in_progress; }
bool in_call() { return calls_in_progress > 0; }

Call::Call(std::string_view verb, Kind kind) : lock(fabric().mutex), verb_(verb), kind_(kind) {
  count_if_slow(verb);
  if (fabric().held_verbs.contains(verb)) {
    ++fabric().held_calls;
    fabric().verbs_released.wait(lock, [verb] { return !fabric().held_verbs.contains(verb); });
    --fabric().held_calls;
    fabric().verbs_released.notify_all();
  }

  CallFailure& failure = fabric().call_failure;
  const bool matches = failure.verb.empty() ? kind == ordinary : failure.verb == verb;
  if (failure.times > 0 && matches && --failure.nth <= 0) {
    --failure.times;
    fabric().failed_call = verb;
    fail(failure.error);
  }
}

bool Call::admit(const void* handle) {
  const auto found = fabric().objects.find(handle);
  if (found == fabric().objects.end()) {
    refuse(Breach::bad_handle, "the handle is null or has been destroyed");
  } else if (const Context& context = *found->second->owner; context.dead) {
    if (kind_ == ordinary || (kind_ == destroys && context.destroys == Destroys::fail)) {
      fail(EIO);
    }
  }
  return error_ == 0;
}

std::nullptr_t Call::fail(int error) {
  errno = error_ = error;
  return nullptr;
}

std::nullptr_t Call::refuse(Breach breach, std::string_view why, int error) {
  return fail(violate(breach, std::string(verb_).append(": ").append(why), error));
}

bool Call::may_destroy(const Object& object) {
  if (object.event_reader != std::thread::id() &&
      object.event_reader != std::this_thread::get_id()) {
    fabric().event_acknowledged.wait_for(lock, std::chrono::seconds(30),
                                         [&] { return object.unacknowledged_events <= 0; });
  }
  if (object.unacknowledged_events > 0) {
    refuse(Breach::unacknowledged_events, "would wait for ever for events to be acknowledged");
  } else if (object.children > 0) {
    refuse(Breach::live_children, "other objects still depend on it", EBUSY);
  }
  return error_ == 0;
}

bool Call::may_pin(uint64_t bytes) {
  const Counters& now = fabric().counters;
  if (now.pinned_bytes + now.queue_bytes + bytes > fabric().behaviour.locked_memory_limit_bytes) {
    fail(ENOMEM);
  }
  return error_ == 0;
}

void enrol(const void* handle, std::unique_ptr<Object> object) {
  Counters& now = fabric().counters;
  ++(now.live.*object->kind);
  now.pinned_bytes += object->pinned_bytes;
  now.queue_bytes += object->queue_bytes;
  now.peak_pinned_bytes = std::max(now.peak_pinned_bytes, now.pinned_bytes);
  for (Object* parent : object->parents) {
    ++parent->children;
  }
  fabric().objects.emplace(handle, std::move(object));
}

void discard(const void* handle) {
  Fabric& all = fabric();
  const std::unique_ptr<Object> object = std::move(all.objects.extract(handle).mapped());
  if (auto* qp = dynamic_cast<Qp*>(object.get())) {
    empty_qp(*qp);
    all.qps.erase(qp->serial);
    all.stalled.erase(qp->serial);
    qp->owner->card->qps.erase(qp->qp_num);
  } else if (auto* srq = dynamic_cast<Srq*>(object.get())) {
    drop_receives(*srq->receives);
    all.srqs.erase(srq);
  } else if (auto* cq = dynamic_cast<Cq*>(object.get()); cq != nullptr && cq->channel != nullptr) {
    static_cast<Channel*>(cq->channel)->events.forget(handle);
  } else if (auto* window = dynamic_cast<Window*>(object.get())) {
    unbind_window(*window);
    all.windows.erase(window->key >> 8);
  } else if (auto* region = dynamic_cast<Mr*>(object.get())) {
    all.regions.erase(region->lkey);
  }
  object->owner->events.forget(handle);
  for (Object* parent : object->parents) {
    --parent->children;
  }
  --(all.counters.live.*object->kind);
  all.counters.pinned_bytes -= object->pinned_bytes;
  all.counters.queue_bytes -= object->queue_bytes;
}

int destroy(std::string_view verb, const void* handle) {
  Call call(verb, Call::destroys);
  if (call.admit(handle) && call.may_destroy(*fabric().objects.at(handle))) {
    if (const auto* qp = dynamic_cast<const Qp*>(fabric().objects.at(handle).get());
        qp != nullptr && qp->owner->card->spec.cm_id_holds_qp && has_cm_id(*qp)) {
      violate(Breach::live_children, "ibv_destroy_qp: would wait for the QP's librdmacm id to go");
    }
    discard(handle);
    run_stalled();
  }
  return call.error();
}

}  // namespace msgr::standin
