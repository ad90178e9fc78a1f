#include "msg/async/dispatch/SendAccount.h"

#include <utility>

namespace msgr {

SendAccount::Refusal SendAccount::take_urgent(uint64_t bytes) {
  if (urgent_bytes_.fetch_add(bytes) + bytes <= kUrgentBytes) {
    own_.take_regardless(bytes);
    budget_.take_regardless(bytes);
    return {};
  }
  const Refusal refusal = take_ordinary({bytes, 1});
  if (refusal) {
    urgent_bytes_ -= bytes;
  }
  return refusal;
}

SendAccount::Refusal SendAccount::overdraw_or_refuse(uint64_t held, Wanted wanted) {
  if (held == 0 && connected_ &&
      budget_.try_overdraw(wanted.bytes, overdraft_turn_.exchange(false))) {
    budget_.take_regardless(wanted.bytes);
    overdrawn_bytes_ += wanted.bytes;
    return {};
  }
  own_.give_back(wanted.bytes);
  return refuse(wanted, true);
}

SendAccount::Refusal SendAccount::refuse(Wanted wanted, bool by_messenger) {
  refused_ = wanted;
  return {by_messenger ? "the messenger's send queues are full (ms_total_send_queue_bytes); send "
                         "again after ms_handle_send_room()"
                       : "the connection's send queue is full (ms_send_queue_bytes); send again "
                         "after ms_handle_send_room()"};
}

void SendAccount::end_overdraft() {
  if (const uint64_t bytes = overdrawn_bytes_.exchange(0)) {
    budget_.repay(bytes);
  }
}

void SendAccount::set_connected(bool connected) {
  if (connected_.exchange(connected) && waits_for_others_) {
    budget_.leave_overdraft_line(waiter_);
  }
  set_waiting(waits_for_others_);
}

void SendAccount::set_waiting(bool waiting) {
  waits_for_others_ = waiting;
  if (const bool counted = waiting && connected_; std::exchange(counted_, counted) != counted) {
    budget_.add_connected_waiters(counted ? 1 : -1);
  }
}

bool SendAccount::finds_shared_room(Wanted wanted, uint64_t held) {
  if (budget_.has_room({held, wanted.bytes}, waiter_)) {
    return true;
  }
  if (held != 0 || !connected_) {
    budget_.leave_overdraft_line(waiter_);
    return false;
  }
  const bool found = budget_.has_overdraft_room(wanted.bytes, waiter_);
  overdraft_turn_ = found;
  return found;
}

bool SendAccount::finds_room() {
  Wanted wanted = refused_;
  if (wanted.bytes == 0) {
    return false;
  }
  const uint64_t held = bytes();
  bool found = wanted.urgent != 0 && urgent_bytes_ + wanted.bytes <= kUrgentBytes;
  if (found || !own_.fits(held, wanted.bytes)) {
    stop_waiting();
  } else {
    found = finds_shared_room(wanted, held);
    set_waiting(!found);
  }
  if (found && !refused_.compare_exchange_strong(wanted, {})) {
    budget_.pass_on();  // Another message was refused meanwhile, and that wakes us again.
    return false;
  }
  return found;
}

void SendAccount::stop_waiting() {
  if (waits_for_others_) {
    set_waiting(false);
    budget_.withdraw(waiter_);
  }
}

}  // namespace msgr
