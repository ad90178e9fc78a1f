#pragma once

#include <algorithm>
#include <cstdint>

#include "msg/async/rdma/wire/RdmaWire.h"

namespace msgr::rdma {

/// The most credits that one connection is given, loans included.
inline constexpr unsigned kMaxWindow = 32;

/// Both directions of one connection's flow control, with no I/O.
///
/// A *credit* is a receive buffer that is posted for the peer. Every message spends one, and grants
/// all the credits that its sender owes. The last credit is spent only on a message that grants
/// some, so the two ends can never both run out.
///
/// Buffers are posted again at once, even if the user is not reading. A stalled stream is bounded
/// by *steps* instead: the messages that carry stream bytes or its end. At most kMaxOpenSteps may
/// be sent that the receiver has not finished handing to its user.
class FlowControl {
 public:
  // Sending

  bool has_credit_for_step() const { return credits_ > 1; }
  bool may_send_step() const { return credits_ > 1 && steps_sent_ - confirmed_ < kMaxOpenSteps; }
  bool is_last_step_credit() const { return credits_ == 2; }
  /// Whether a message should go now, even an empty one, and there is a credit for it.
  bool feedback_due() const;
  /// Spends a credit, and returns the header of the message that must now be sent.
  Header stamp(Header::Kind kind);

  /// Sets a flag on the next message, whenever that is.
  void raise(Header::Flags flag) { flags_ |= flag; }
  /// Makes feedback due, so that the flags do not wait for the user to send something.
  void hurry() { urgent_ = true; }

  uint64_t steps_sent() const { return steps_sent_; }
  /// How many of them the peer has finished with.
  uint64_t steps_confirmed() const { return confirmed_; }

  // Receiving

  /// Returns false if the peer has broken the rules. The credit is owed again after reposted().
  [[nodiscard]] bool accept(const Header& header);
  void reposted() { unposted_ = 0; }
  void finish_step() { ++finished_; }

  /// The buffers that must be kept posted for the peer.
  unsigned window() const { return window_; }
  void widen(unsigned buffers) { window_ += buffers; }
  /// Narrows the window towards `buffers`, by keeping credits that are owed.
  void narrow_to(unsigned buffers);

  /// Makes the peer send this many more messages, each of which frees a buffer.
  void solicit(unsigned messages);

 private:
  unsigned owed() const { return window_ - peer_credits_ - unposted_; }

  unsigned credits_ = kBaseCredits;
  uint64_t steps_sent_ = 0;
  uint64_t confirmed_ = 0;
  uint8_t flags_ = 0;
  bool urgent_ = false;
  bool recalled_ = false;

  unsigned window_ = kBaseCredits;
  unsigned peer_credits_ = kBaseCredits;  // Granted, and not seen spent.
  unsigned unposted_ = 0;                 // 1 between accept() and reposted().
  unsigned open_steps_ = 0;               // Received, and not reported as finished.
  unsigned finished_ = 0;
  unsigned solicited_ = 0;
};

}  // namespace msgr::rdma
