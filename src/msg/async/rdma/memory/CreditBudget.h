#pragma once

#include <algorithm>
#include <cstddef>

#include "msg/async/rdma/memory/ReceiveQueue.h"
#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {

/// Divides a worker's receive buffers among its connections. Up to a quarter are for loans to busy
/// connections. The rest make one share of kBaseCredits for each connection, and clients may take
/// only three quarters of those shares, so that daemons can always connect.
class CreditBudget {
 public:
  explicit CreditBudget(size_t buffers)
      : loan_limit_(std::min(buffers / 4, kMaxLoans)),
        shares_((buffers - loan_limit_) / kBaseCredits) {}

 private:
  friend class CreditShare;

  static constexpr size_t kMaxLoans = 512;

  size_t loan_limit_;
  size_t shares_;
  size_t claimed_ = 0;
  size_t clients_ = 0;
  size_t loaned_ = 0;
  size_t borrowers_ = 0;
};

/// One connection's part of the budget, and the posted buffers that back it.
class CreditShare {
 public:
  CreditShare(CreditBudget& budget, FlowControl& flow) : budget_(budget), flow_(flow) {}
  CreditShare(const CreditShare&) = delete;
  CreditShare& operator=(const CreditShare&) = delete;

  /// Takes a share, if one is left.
  Error claim(bool client);
  /// Counts the share against the limit for clients, if it is not counted yet.
  Error count_as_client();
  /// Posts the buffers for the base credits.
  Error post_buffers(ReceiveQueue& queue);
  /// Only once the queue pair is destroyed, since the peer may spend its credits until then.
  void release();

  /// After each message, once its buffer is posted again. Lends to a starved peer, and takes back
  /// any loan beyond an equal part of what can be lent.
  void on_message(const Header& header) {
    ++messages_;
    if (loan_ > 0 || header.has(Header::starved)) {
      adjust(header.has(Header::starved));
    }
  }
  /// Recalls the loan of a peer that has hardly used it since the last call.
  void tick();

 private:
  void adjust(bool starved);
  void set_borrower(bool borrower);

  CreditBudget& budget_;
  FlowControl& flow_;
  ReceiveQueue* queue_ = nullptr;
  bool claimed_ = false;
  bool client_ = false;
  bool borrower_ = false;
  unsigned loan_ = 0;
  unsigned messages_ = 0;
};

}  // namespace msgr::rdma
