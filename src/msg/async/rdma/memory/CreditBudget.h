#pragma once

#include <algorithm>
#include <cstddef>

#include "msg/async/rdma/memory/ReceiveQueue.h"
#include "msg/async/rdma/wire/FlowControl.h"

namespace msgr::rdma {

/// Divides a worker's receive buffers: a quarter at most for loans, and the rest into shares of
/// kBaseCredits each, of which a quarter is kept from clients.
class CreditBudget {
 public:
  explicit CreditBudget(size_t buffers)
      : loan_limit_(std::min(buffers / 4, kMaxLoans)),
        shares_((buffers - loan_limit_) / kBaseCredits) {}

 private:
  friend class CreditShare;

  static constexpr size_t kMaxLoans = 512;

  size_t client_seats() const { return shares_ - shares_ / 4; }

  size_t loan_limit_;
  size_t shares_;
  size_t seats_taken_ = 0;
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

  Error take();
  /// Counts the share against the clients' share too.
  Error count_as_client();
  /// Posts the first buffers.
  Error fill(ReceiveQueue& queue);
  /// Only once the queue pair is destroyed, since the peer may spend its credits until then.
  void leave();

  /// After each message, once its buffer is posted again. Lends to a starved peer, and takes back
  /// what is over a fair share.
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
  bool taken_ = false;
  bool client_ = false;
  bool borrower_ = false;
  unsigned loan_ = 0;
  unsigned messages_ = 0;
};

}  // namespace msgr::rdma
