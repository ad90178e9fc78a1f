#include "msg/async/rdma/memory/CreditBudget.h"

#include <fmt/core.h>

namespace msgr::rdma {
namespace {

Error no_share_left(size_t shares, std::string_view whose) {
  return {Errc::over_limit,
          fmt::format("a worker has all the {} RDMA connections{} that its receive buffers allow; "
                      "raise ms_async_rdma_receive_buffers or the locked-memory limit, or use "
                      "async+auto",
                      shares, whose)};
}

}  // namespace

Error CreditShare::claim(bool client) {
  if (budget_.claimed_ == budget_.shares_) {
    return no_share_left(budget_.shares_, "");
  }
  ++budget_.claimed_;
  claimed_ = true;
  return client ? count_as_client() : Error();
}

Error CreditShare::count_as_client() {
  if (claimed_ && !client_) {
    if (budget_.clients_ == budget_.shares_ - budget_.shares_ / 4) {
      return no_share_left(budget_.clients_, " of clients");
    }
    ++budget_.clients_;
    client_ = true;
  }
  return {};
}

Error CreditShare::post_buffers(ReceiveQueue& queue) {
  Error error = queue.promise(kBaseCredits);
  queue_ = error ? nullptr : &queue;
  return error;
}

void CreditShare::release() {
  if (queue_ != nullptr) {
    std::exchange(queue_, nullptr)->withdraw(kBaseCredits + loan_);
  }
  set_borrower(false);
  budget_.loaned_ -= std::exchange(loan_, 0);
  budget_.clients_ -= std::exchange(client_, false) ? 1 : 0;
  budget_.claimed_ -= std::exchange(claimed_, false) ? 1 : 0;
}

void CreditShare::set_borrower(bool borrower) {
  if (std::exchange(borrower_, borrower) != borrower) {
    budget_.borrowers_ = borrower ? budget_.borrowers_ + 1 : budget_.borrowers_ - 1;
  }
}

void CreditShare::adjust(bool starved) {
  set_borrower(borrower_ || starved);
  const size_t fair_loan = borrower_ ? std::clamp<size_t>(budget_.loan_limit_ / budget_.borrowers_,
                                                          1, kMaxWindow - kBaseCredits)
                                     : 0;
  flow_.narrow_to(kBaseCredits + fair_loan);
  const unsigned returned = loan_ - (flow_.window() - kBaseCredits);
  queue_->withdraw(returned);
  budget_.loaned_ -= returned;
  loan_ -= returned;

  if (starved && loan_ < fair_loan) {
    const size_t more = std::min(
        {size_t{3} * flow_.window(), fair_loan - loan_, budget_.loan_limit_ - budget_.loaned_});
    if (queue_->try_promise(more)) {
      flow_.widen(more);
      budget_.loaned_ += more;
      loan_ += more;
    }
  }
}

void CreditShare::tick() {
  if (std::exchange(messages_, 0) < flow_.window()) {
    set_borrower(false);
    adjust(false);
    if (loan_ > 0) {
      flow_.raise(Header::recall);
      flow_.hurry();
    }
  }
}

}  // namespace msgr::rdma
