#include "msg/async/loop/EpollSet.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <span>

#include "msg/os/SystemError.h"

namespace msgr {
namespace {

/// The kernel reports a hang-up even to one who asks for nothing. This makes it do so only once.
constexpr uint32_t kNoEvents = EPOLLONESHOT;

}  // namespace

Result<std::unique_ptr<EpollSet>> EpollSet::open(Task on_request) {
  std::unique_ptr<EpollSet> set(new EpollSet(std::move(on_request)));
  // Edge-triggered, so that neither needs to be read.
  const auto add = [&set](Descriptor& kept, int made) {
    kept = Descriptor(made);
    return kept && set->control(EPOLL_CTL_ADD, made, EPOLLIN | EPOLLET, &kept);
  };
  set->epoll_ = Descriptor(epoll_create1(EPOLL_CLOEXEC));
  if (!set->epoll_ || !add(set->bell_, eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) ||
      !add(set->alarm_, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC))) {
    return explain_errno(errno, "cannot make a worker's event loop");
  }
  return set;
}

bool EpollSet::control(int operation, int descriptor, uint32_t events, void* tag) const {
  epoll_event event{.events = events, .data = {.ptr = tag}};
  return epoll_ctl(epoll_.get(), operation, descriptor, &event) == 0;
}

void EpollSet::ring() const { eventfd_write(bell_.get(), 1); }

// An alarm that is too early stays: one needless wake-up is cheaper than a system call each time a
// timeout is pushed back.
void EpollSet::set_alarm(TimePoint due) {
  if (due >= alarm_due_) {
    return;
  }
  alarm_due_ = due;
  const Duration since_boot = std::max(due.time_since_epoch(), Duration(1));  // 0 would disarm it.
  const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
  const itimerspec setting{.it_interval = {},
                           .it_value = {seconds.count(), (since_boot - seconds).count()}};
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

Result<std::unique_ptr<Watch>> EpollSet::watch(int descriptor, Task on_readable, Task on_writable) {
  auto entry = std::make_unique<Entry>(*this, descriptor);
  if (!control(EPOLL_CTL_ADD, descriptor, kNoEvents, entry.get())) {
    entry->descriptor = -1;  // It may be another watch's.
    return explain_errno(errno, "cannot watch a descriptor");
  }
  entry->registered = kNoEvents;
  entry->read.task = std::move(on_readable);
  entry->write.task = std::move(on_writable);
  return std::unique_ptr<Watch>(std::move(entry));
}

EpollSet::Entry::~Entry() { set.control(EPOLL_CTL_DEL, descriptor, 0, nullptr); }

void EpollSet::Entry::want(Direction& direction) {
  if (!direction.wanted && !direction.is_linked()) {
    direction.wanted = true;
    note_change();
    set.on_request_();
  }
}

void EpollSet::Entry::note_change() {
  if (!is_linked()) {
    set.changed_.push_back(*this);
  }
}

void EpollSet::Entry::note_ready(uint32_t events) {
  for (const auto& [direction, event] : {std::pair(&read, EPOLLIN), {&write, EPOLLOUT}}) {
    if ((events & (event | EPOLLERR | EPOLLHUP)) != 0 && std::exchange(direction->wanted, false)) {
      set.ready_.push_back(*direction);
    }
  }
  note_change();
}

// A watch that asked again in its callback, as a busy socket does, costs no system call.
void EpollSet::submit() {
  while (!changed_.empty()) {
    Entry& entry = changed_.front();
    changed_.pop_front();
    uint32_t events =
        (entry.read.wanted ? uint32_t{EPOLLIN} : 0) | (entry.write.wanted ? uint32_t{EPOLLOUT} : 0);
    events = events == 0 ? kNoEvents : events;
    if (std::exchange(entry.registered, events) != events) {
      control(EPOLL_CTL_MOD, entry.descriptor, events, &entry);
    }
  }
}

void EpollSet::check() {
  constexpr int kMostEvents = 256;
  std::array<epoll_event, kMostEvents> events;  // NOLINT(*-member-init): the kernel fills it.
  const int count = epoll_wait(epoll_.get(), events.data(), kMostEvents, 0);
  for (const epoll_event& event : std::span(events.data(), std::max(count, 0))) {
    if (event.data.ptr == &alarm_) {
      alarm_due_ = TimePoint::max();
    } else if (event.data.ptr != &bell_) {
      static_cast<Entry*>(event.data.ptr)->note_ready(event.events);
    }
  }
}

void EpollSet::run_ready() {
  while (!ready_.empty()) {
    const Direction& direction = ready_.front();
    ready_.pop_front();
    if (direction.task) {
      direction.task();
    }
  }
}

}  // namespace msgr
