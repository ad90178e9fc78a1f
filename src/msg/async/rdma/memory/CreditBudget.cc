#include "msg/async/rdma/memory/CreditBudget.h"

#include <fmt/core.h>

namespace msgr::rdma {
namespace {

Error no_seat(size_t shares, std::string_view whose) {
  return {Errc::over_limit,
          fmt::format("a worker has all the {} RDMA connections{} that its receive buffers allow; "
                      "raise ms_async_rdma_receive_buffers or the locked-memory limit, or use "
                      "async+auto",
                      shares, whose)};
}

}  // namespace

Error CreditShare::take() {
  if (budget_.seats_taken_ == budget_.shares_) {
    return no_seat(budget_.shares_, "");
  }
  ++budget_.seats_taken_;
  taken_ = true;
  return {};
}

Error CreditShare::count_as_client() {
  if (taken_ && !client_) {
    if (budget_.clients_ == budget_.client_seats()) {
      return no_seat(budget_.clients_, " of clients");
    }
    ++budget_.clients_;
    client_ = true;
  }
  return {};
}

Error CreditShare::fill(ReceiveQueue& queue) {
  Error error = queue.promise(kBaseCredits);
  queue_ = error ? nullptr : &queue;
  return error;
}

void CreditShare::leave() {
  if (queue_ != nullptr) {
    std::exchange(queue_, nullptr)->withdraw(kBaseCredits + loan_);
  }
  set_borrower(false);
  budget_.loaned_ -= std::exchange(loan_, 0);
  budget_.clients_ -= std::exchange(client_, false) ? 1 : 0;
  budget_.seats_taken_ -= std::exchange(taken_, false) ? 1 : 0;
}

void CreditShare::set_borrower(bool borrower) {
  if (std::exchange(borrower_, borrower) != borrower) {
    budget_.borrowers_ = borrower ? budget_.borrowers_ + 1 : budget_.borrowers_ - 1;
  }
}

void CreditShare::adjust(bool starved) {
  set_borrower(borrower_ || starved);
  const size_t share = borrower_ ? std::clamp<size_t>(budget_.loan_limit_ / budget_.borrowers_, 1,
                                                      kMaxWindow - kBaseCredits)
                                 : 0;
  flow_.narrow_to(kBaseCredits + share);
  const unsigned returned = loan_ - (flow_.window() - kBaseCredits);
  queue_->withdraw(returned);
  budget_.loaned_ -= returned;
  loan_ -= returned;

  if (starved && loan_ < share) {
    const size_t more = std::min(
        {size_t{3} * flow_.window(), share - loan_, budget_.loan_limit_ - budget_.loaned_});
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
