#include "msg/async/uring/Send.h"

#include <algorithm>
#include <climits>

#include "msg/async/tcp/TcpSteps.h"

namespace msgr::uring {
namespace {

/// IORING_SEND_ZC_REPORT_USAGE, which liburing 2.3 lacks. It sets the release's highest bit.
constexpr uint16_t kReportUsage = 1U << 3U;

}  // namespace

void Send::prepare(io_uring_sqe& entry) {
  tcp_order.release();
  constexpr int kFlags = MSG_NOSIGNAL | MSG_DONTWAIT;
  const uint16_t zero_copy_flags = mode == Mode::zero_copy_with_report ? kReportUsage : 0;
  const std::span<const Buffer> pieces = bytes.buffers();
  // The kernel takes a single piece faster without the header.
  if (pieces.size() == 1) {
    const std::byte* data = pieces.front().data();
    offered_bytes_ = bytes.size();
    if (mode == Mode::copy) {
      io_uring_prep_send(&entry, descriptor_, data, offered_bytes_, kFlags);
    } else {
      io_uring_prep_send_zc(&entry, descriptor_, data, offered_bytes_, kFlags, zero_copy_flags);
    }
    return;
  }
  vectors_.clear();
  offered_bytes_ = 0;
  for (const Buffer& piece : pieces.first(std::min<size_t>(pieces.size(), IOV_MAX))) {
    vectors_.push_back({piece.data(), piece.size()});
    offered_bytes_ += piece.size();
  }
  header_.msg_iov = vectors_.data();
  header_.msg_iovlen = vectors_.size();
  if (mode == Mode::copy) {
    io_uring_prep_sendmsg(&entry, descriptor_, &header_, kFlags);
  } else {
    io_uring_prep_sendmsg_zc(&entry, descriptor_, &header_, kFlags);
    entry.ioprio = zero_copy_flags;
  }
}

void Send::complete(const Completion& completion) {
  if (!is_release(completion)) {
    sent_some_ = completion.result > 0;
  }
  handler_(*this, completion);
}

}  // namespace msgr::uring
