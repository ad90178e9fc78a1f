#include "msg/async/rdma/stream/ClosingState.h"

#include <utility>

#include "msg/os/Assert.h"

namespace msgr::rdma {

void ClosingState::linger() {
  MSGR_ASSERT(phase_ == Phase::running);
  phase_ = Phase::lingering;
}

bool ClosingState::fail(Error error) {
  if (phase_ >= Phase::failed) {
    return false;
  }
  MSGR_ASSERT(error);
  error_ = std::move(error);
  phase_ = Phase::failed;
  return true;
}

// A failed request leads to flushes, and to a peer that hangs up or finds us gone. The side channel
// or another CQ can bring such a symptom first, so the cause replaces it until it is reported.
void ClosingState::fail_by_cause(Error cause) {
  if (phase_ == Phase::failed &&
      (error_.code() == Errc::connection_lost || error_.code() == Errc::unreachable)) {
    error_ = std::move(cause);
  } else {
    fail(std::move(cause));
  }
}

bool ClosingState::is_news(ibv_wc_status status) const {
  const bool is_vague = status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_WR_FLUSH_ERR;
  return !suspicion_ && !(error_ && is_vague);
}

void ClosingState::on_request_failed(ibv_wc_status status, const std::string& what) {
  MSGR_ASSERT(is_news(status));
  switch (status) {
    case IBV_WC_RETRY_EXC_ERR:
      suspicion_ = {Errc::unreachable,
                    what + "; check the fabric, the MTUs, and that firewalls pass UDP port 4791"};
      phase_ = Phase::suspecting;
      break;
    case IBV_WC_REM_ACCESS_ERR:
      fail_by_cause(
          {Errc::permission_denied, what + "; the peer's memory is not, or no longer, exposed"});
      break;
    case IBV_WC_WR_FLUSH_ERR:
      fail({Errc::connection_lost, what});
      break;
    default:
      fail_by_cause({Errc::device_failed, what + "; see the kernel's log"});
      break;
  }
}

void ClosingState::drain() {
  MSGR_ASSERT(phase_ == Phase::failed);
  phase_ = Phase::draining;
}

void ClosingState::destroy() {
  MSGR_ASSERT(phase_ == Phase::draining || phase_ == Phase::running);
  phase_ = Phase::destroyed;
}

}  // namespace msgr::rdma
