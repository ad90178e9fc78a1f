#include "msg/async/rdma/wire/FlowControl.h"

#include <utility>

namespace msgr::rdma {

bool FlowControl::feedback_due() const {
  const bool grants = owed() > 0;
  if (credits_ < (grants ? 1U : 2U)) {
    return false;
  }
  // A peer that has just been granted everything stays above this mark when it answers, so
  // feedback never causes more feedback for ever.
  const bool peer_is_short = peer_credits_ <= window_ / 2;
  return urgent_ || (grants && peer_is_short) || finished_ >= kMaxOpenSteps / 4;
}

Header FlowControl::stamp(Header::Kind kind) {
  Header header{.kind = kind,
                .flags = std::exchange(flags_, 0),
                .granted = static_cast<uint8_t>(owed()),
                .finished = static_cast<uint8_t>(std::exchange(finished_, 0))};
  if (std::exchange(recalled_, false) && credits_ > kBaseCredits) {
    header.surrendered = credits_ - kBaseCredits;
  }
  credits_ -= 1 + header.surrendered;
  peer_credits_ += header.granted;
  open_steps_ -= header.finished;
  steps_sent_ += header.is_step() ? 1 : 0;
  urgent_ = false;
  return header;
}

bool FlowControl::accept(const Header& header) {
  open_steps_ += header.is_step() ? 1 : 0;
  if (peer_credits_ < 1U + header.surrendered || window_ < kBaseCredits + header.surrendered ||
      credits_ + header.granted > UINT8_MAX || header.finished > steps_sent_ - confirmed_ ||
      open_steps_ > kMaxOpenSteps) {
    return false;
  }
  peer_credits_ -= 1 + header.surrendered;
  window_ -= header.surrendered;
  unposted_ = 1;
  credits_ += header.granted;
  confirmed_ += header.finished;
  recalled_ = recalled_ || header.has(Header::recall);
  urgent_ = urgent_ || header.has(Header::recall) || header.has(Header::answer);
  if (solicited_ > 0) {
    solicit(solicited_ - 1);
  }
  return true;
}

void FlowControl::narrow_to(unsigned buffers) {
  if (window_ > buffers) {
    window_ -= std::min(window_ - buffers, owed());
  }
}

void FlowControl::solicit(unsigned messages) {
  solicited_ = messages;
  if (messages > 0) {
    raise(Header::answer);
    hurry();
  }
}

}  // namespace msgr::rdma
