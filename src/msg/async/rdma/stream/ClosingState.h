#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "msg/Error.h"

namespace msgr::rdma {

/// How far an endpoint has closed, and why, with no I/O. The phase only moves forward.
class ClosingState {
 public:
  enum class Phase {
    running,
    lingering,   ///< The user has closed, and its last bytes are still on their way.
    suspecting,  ///< Retries ran out. The side channel may yet show that the peer just closed.
    failed,      ///< error() is set. An orderly close comes here too, with Errc::closed.
    draining,    ///< The queue pair is in the error state, and gives back its buffers.
    destroyed,
  };

  Phase phase() const { return phase_; }
  const Error& error() const { return error_; }
  /// Messages that arrived before a failure are still read, but none after a lost or invalid one.
  bool reads_messages() const { return !input_broken_ && phase_ < Phase::draining; }
  void break_input() { input_broken_ = true; }

  void linger();
  /// Returns false, and keeps the earlier error, if there is one.
  bool fail(Error error);
  /// Whether a work request that failed with `status` adds anything to what is known.
  bool is_news(ibv_wc_status status) const;
  /// Only if is_news(). Moves to `suspecting` or `failed`. `what` begins the error's message.
  void on_request_failed(ibv_wc_status status, const std::string& what);
  /// The error for when the time for lingering or suspecting is up.
  Error timeout_error() const { return suspicion_ ? suspicion_ : Error(Errc::closed, "closed"); }
  void drain();
  /// After drain(), or at once if the queue pair could not be set up.
  void destroy();

 private:
  void fail_by_cause(Error cause);

  Phase phase_ = Phase::running;
  Error error_;
  Error suspicion_;
  bool input_broken_ = false;
};

}  // namespace msgr::rdma
