#pragma once

#include <liburing.h>

#include <boost/intrusive/list.hpp>
#include <memory>

#include "msg/Buffer.h"

namespace msgr::uring {

class WorkerRing;

struct Completion {
  /// A count, a descriptor or a negated errno value.
  int result = 0;
  uint32_t flags = 0;
  /// What was received into a provided buffer. Valid only during the call.
  Bytes bytes{};

  bool is_last() const { return (flags & IORING_CQE_F_MORE) == 0; }
};

/// A request to the kernel, with all the memory that the kernel may touch for it. It can be started
/// again after its last completion. It belongs to its ring's worker.
///
/// Hold it in an OperationPtr. When that lets go, the ring cancels the operation, and destroys it
/// only once the kernel has let go too.
class Operation {
 public:
  using Hook = boost::intrusive::list_member_hook<
      boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  struct Abandon {
    void operator()(Operation* operation) const;
  };

  explicit Operation(WorkerRing& ring) : ring_(ring) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  virtual ~Operation() = default;

  /// It goes to the kernel at the end of the loop turn. Does nothing if is_pending().
  void start();
  /// If it is not yet in the kernel, no completion follows. Otherwise they go on until the last.
  void cancel();

  bool is_in_kernel() const { return in_kernel_; }
  bool is_pending() const { return in_kernel_ || queue_hook_.is_linked(); }

 private:
  friend class WorkerRing;

  virtual void prepare(io_uring_sqe& entry) = 0;
  /// It may abandon the operation.
  virtual void complete(const Completion& completion) = 0;
  /// Takes the place of complete() once the operation is abandoned.
  virtual void discard(const Completion& /*completion*/) {}
  /// The size of the user's memory that it keeps alive.
  virtual size_t held_bytes() const { return 0; }

  WorkerRing& ring_;
  /// Linked while it waits to be submitted, or if `in_kernel_`, for its cancellation to be.
  Hook queue_hook_;
  Hook abandoned_hook_;
  bool in_kernel_ = false;
};

template <typename Kind>
using OperationPtr = std::unique_ptr<Kind, Operation::Abandon>;

template <typename Kind, typename... Args>
OperationPtr<Kind> make_operation(Args&&... args) {
  return OperationPtr<Kind>(new Kind(std::forward<Args>(args)...));
}

}  // namespace msgr::uring
