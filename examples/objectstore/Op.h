#pragma once

#include <msg/Connection.h>

#include <mutex>

#include "Messages.h"

namespace objectstore {

/// A peer whose replies cannot be queued is dropped, since waiting for it would hold up the others.
inline void answer(const msgr::Message& request, msgr::MessagePtr reply) {
  if (!msgr::send_reply(request, std::move(reply))) {
    request.connection()->mark_down();
  }
}

/// An update on its way to several disks. It keeps the request, and with it the throttle's charge,
/// so the messenger stops reading from clients when a disk or a replica falls behind.
class Op {
 public:
  /// `request` is null for the daemon's own updates.
  Op(Update update, msgr::MessagePtr request, size_t copies)
      : update_(std::move(update)), request_(std::move(request)), copies_left_(copies) {}

  const Update& update() const { return update_; }
  msgr::BufferList data() const { return request_ ? request_->data : msgr::BufferList(); }

  /// Called once for each copy, from any thread. The last call answers, with the first error.
  void finish_copy(const std::string& error) {
    const std::lock_guard lock(mutex_);
    if (reply_.error.empty()) {
      reply_.error = error;
    }
    if (--copies_left_ == 0 && request_) {
      answer(*request_, msgr::make_message(reply_));
    }
  }

 private:
  const Update update_;
  const msgr::MessagePtr request_;
  std::mutex mutex_;
  size_t copies_left_;
  Reply reply_;
};

}  // namespace objectstore
