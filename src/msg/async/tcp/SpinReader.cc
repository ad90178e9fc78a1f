#include "msg/async/tcp/SpinReader.h"

#include <utility>

namespace msgr {

void SpinReader::note_input(Worker& worker, Socket& socket) {
  empty_polls_ = 0;
  if (latest_ != &socket) {
    stop_polling();
    latest_ = &socket;
  } else if (!polling_) {
    polling_ = worker.add_poller(*this);
  }
}

void SpinReader::forget(const Socket& socket) {
  if (latest_ == &socket) {
    latest_ = nullptr;
    polling_.reset();
  }
}

bool SpinReader::poll() {
  // Other work may keep the worker awake for good, and must not pay for a quiet socket.
  constexpr unsigned kMostEmptyPolls = 4096;
  const bool had_some = latest_->read_now();
  if (!had_some && ++empty_polls_ >= kMostEmptyPolls) {
    stop_polling();
  }
  return had_some;
}

bool SpinReader::prepare_to_sleep() {
  stop_polling();
  return true;
}

void SpinReader::stop_polling() {
  if (std::exchange(polling_, nullptr)) {
    latest_->await_input();
  }
}

}  // namespace msgr
