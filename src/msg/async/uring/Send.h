#pragma once

#include <vector>

#include "msg/Callback.h"
#include "msg/async/uring/Operation.h"

namespace msgr::uring {

/// Sends the front of `bytes`, as far as the socket has room at once. Waiting is left to its owner,
/// who thereby learns that the socket is full.
///
/// A zero-copy send has two completions. The first gives the count, and the last says that the
/// kernel has let go of the memory, which is when the peer has acknowledged it.
class Send final : public Operation {
 public:
  enum class Mode : uint8_t {
    copy,
    zero_copy,
    zero_copy_with_report,  ///< The last completion tells whether the kernel copied after all.
  };
  using Handler = Callback<void(Send&, const Completion&)>;

  Send(WorkerRing& ring, int descriptor, Handler handler)
      : Operation(ring), descriptor_(descriptor), handler_(std::move(handler)) {}

  static bool is_release(const Completion& completion) {
    return (completion.flags & IORING_CQE_F_NOTIF) != 0;
  }
  /// The kernel reports a copy too if the socket was full and it sent nothing.
  bool was_copied(const Completion& release) const { return release.result < 0 && sent_some_; }

  /// How many of `bytes` went to the kernel with the last submission.
  size_t offered_bytes() const { return offered_bytes_; }

  // Change these two only while it is not in the kernel.
  BufferList bytes;
  Mode mode = Mode::copy;
  /// Something that must live as long as this does.
  std::shared_ptr<void> companion;

 private:
  void prepare(io_uring_sqe& entry) override;
  void complete(const Completion& completion) override;
  size_t held_bytes() const override { return bytes.size(); }

  const int descriptor_;
  const Handler handler_;
  msghdr header_{};
  std::vector<iovec> vectors_;
  size_t offered_bytes_ = 0;
  bool sent_some_ = false;
};

}  // namespace msgr::uring
