#include "msg/async/uring/Readiness.h"

#include <poll.h>

namespace msgr::uring {

class Readiness::Poll final : public Operation {
 public:
  Poll(Readiness& owner, Direction& direction)
      : Operation(owner.ring_), owner_(owner), direction_(direction) {}

 private:
  void prepare(io_uring_sqe& entry) override {
    io_uring_prep_poll_add(&entry, owner_.descriptor_,
                           &direction_ == &owner_.read_ ? POLLIN : POLLOUT);
  }
  void complete(const Completion& completion) override {
    owner_.peer_has_ended_ = completion.result > 0 && (completion.result & POLLRDHUP) != 0;
    report(direction_);
  }

  Readiness& owner_;
  Direction& direction_;
};

Readiness::Readiness(WorkerRing& ring, int descriptor, Task on_readable, Task on_writable)
    : ring_(ring),
      descriptor_(descriptor),
      read_{std::move(on_readable)},
      write_{std::move(on_writable)} {}

void Readiness::want(Direction& direction) {
  if (direction.waiting != Waiting::no) {
    return;
  }
  // The ring reports the end of the peer's stream whether asked or not, so a sender that waited
  // there for room would spin.
  if ((!ring_.suits_waiting() || peer_has_ended_) && join_worker()) {
    direction.waiting = Waiting::in_worker;
    if (&direction == &read_) {
      watch_->want_readable();
    } else {
      watch_->want_writable();
    }
    return;
  }
  if (!direction.poll) {
    direction.poll = make_operation<Poll>(*this, direction);
  }
  direction.waiting = Waiting::in_ring;
  direction.poll->start();
  leave_worker();
}

bool Readiness::join_worker() {
  if (!watch_) {
    if (auto watch = ring_.worker().watch(
            descriptor_, [this] { report(read_); }, [this] { report(write_); })) {
      watch_ = *std::move(watch);
    }
  }
  return watch_ != nullptr;
}

void Readiness::leave_worker() {
  if (read_.waiting != Waiting::in_worker && write_.waiting != Waiting::in_worker) {
    watch_.reset();
  }
}

void Readiness::report(Direction& direction) {
  direction.waiting = Waiting::no;
  direction.task();
}

void Readiness::stop() {
  read_.poll.reset();
  write_.poll.reset();
  watch_.reset();
}

}  // namespace msgr::uring
