#include "msg/async/uring/Readiness.h"

#include <poll.h>

#include "msg/async/uring/Ring.h"

namespace msgr::uring {

class Readiness::Poll final : public Operation {
 public:
  Poll(Ring& ring, Readiness& owner) : Operation(ring), owner_(owner) {}

 private:
  void prepare(io_uring_sqe& entry) override {
    io_uring_prep_poll_add(&entry, owner_.descriptor_,
                           owner_.direction_ == Direction::read ? POLLIN : POLLOUT);
  }
  void complete(const Completion& completion) override { owner_.on_polled(completion.result); }

  Readiness& owner_;
};

Readiness::Readiness(Ring& ring, int descriptor, Direction direction, Task task)
    : worker_(ring.worker()),
      task_(std::move(task)),
      poll_(make_operation<Poll>(ring, *this)),
      descriptor_(descriptor),
      direction_(direction) {}

void Readiness::want() {
  wanted_ = true;
  if (watch_) {
    watch_->want_writable();
  } else {
    poll_->start();
  }
}

void Readiness::stop() {
  poll_.reset();
  watch_.reset();
}

void Readiness::on_polled(int result) {
  // io_uring reports the end of the peer's stream whether asked or not, so a sender that waits for
  // room would spin.
  if (direction_ == Direction::write && result == POLLRDHUP) {
    if (auto watch = worker_.watch(descriptor_, {}, [this] { report(); })) {
      watch_ = *std::move(watch);
    }
  }
  report();
}

void Readiness::report() {
  wanted_ = false;
  task_();
}

}  // namespace msgr::uring
