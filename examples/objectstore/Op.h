#pragma once

#include <msg/rpc/Responder.h>

#include <mutex>

#include "Messages.h"

namespace objectstore {

/// An update on its way to several disks. It keeps the call, and with it the throttle's charge, so
/// the messenger stops reading from clients when a disk or a replica falls behind.
class Op {
 public:
  /// `reply` is empty for the daemon's own updates.
  Op(Update request, msgr::Responder<Done> reply, size_t copies)
      : update(std::move(request)),
        data(reply ? reply.request_data() : msgr::BufferList()),
        repeated(reply.repeated()),
        reply_(std::move(reply)),
        copies_left_(copies) {}

  /// Called once for each copy, from any thread. The last call answers, with the first error.
  void finish_copy(const msgr::Error& error) {
    const std::lock_guard lock(mutex_);
    if (!error_) {
      error_ = error;
    }
    if (--copies_left_ == 0) {
      error_ ? reply_.fail(error_) : reply_(Done{});
    }
  }

  const Update update;
  const msgr::BufferList data;
  const bool repeated;  ///< This daemon may have done it already, before it restarted.

 private:
  std::mutex mutex_;
  msgr::Responder<Done> reply_;
  size_t copies_left_;
  msgr::Error error_;
};

}  // namespace objectstore
