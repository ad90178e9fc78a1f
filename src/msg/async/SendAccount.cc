#include "msg/async/SendAccount.h"

#include <utility>

namespace msgr {

Error SendAccount::take_urgent(uint64_t bytes) {
  if (urgent_bytes_.fetch_add(bytes) + bytes <= kUrgentBytes) {
    own_.take_regardless(bytes);
    budget_.take_regardless(bytes);
    return {};
  }
  Error error = take_ordinary({bytes, 1});
  if (error) {
    urgent_bytes_ -= bytes;
  }
  return error;
}

Error SendAccount::overdraw_or_refuse(uint64_t held, Wanted wanted) {
  if (uint64_t others = 0;
      held == 0 && connected_ && budget_.overdraft().try_take(wanted.bytes, others)) {
    budget_.take_regardless(wanted.bytes);
    overdrawn_bytes_ += wanted.bytes;
    if (!connected_) {
      end_overdraft();  // The socket went just now.
    }
    return {};
  }
  own_.give_back(wanted.bytes);
  return refuse(wanted, true);
}

Error SendAccount::refuse(Wanted wanted, bool by_messenger) {
  refused_ = wanted;
  return {Errc::queue_full,
          by_messenger ? "the messenger's send queues are full (ms_total_send_queue_bytes); send "
                         "again after ms_handle_send_room()"
                       : "the connection's send queue is full (ms_send_queue_bytes); send again "
                         "after ms_handle_send_room()"};
}

void SendAccount::end_overdraft() { budget_.overdraft().give_back(overdrawn_bytes_.exchange(0)); }

void SendAccount::set_connected(bool connected) {
  connected_ = connected;
  if (!connected && overdrawn()) {
    end_overdraft();
  }
}

bool SendAccount::fits_regardless(Wanted wanted, uint64_t held) const {
  const ByteLimit& overdraft = budget_.overdraft();
  return (wanted.urgent != 0 && urgent_bytes_ + wanted.bytes <= kUrgentBytes) ||
         (held == 0 && connected_ && overdraft.fits(overdraft.bytes(), wanted.bytes));
}

bool SendAccount::finds_room(const std::weak_ptr<Waiter>& waiter) {
  Wanted wanted = refused_;
  if (wanted.bytes == 0) {
    return false;
  }
  const uint64_t held = bytes();
  bool found = fits_regardless(wanted, held);
  if (found || !own_.fits(held, wanted.bytes)) {
    stop_waiting(waiter);
  } else {
    found = budget_.has_room({held, wanted.bytes}, waiter);
    waits_for_others_ = !found;
  }
  if (found && !refused_.compare_exchange_strong(wanted, {})) {
    budget_.pass_on();  // A later refusal has taken its place, and wakes us again.
    return false;
  }
  return found;
}

void SendAccount::stop_waiting(const std::weak_ptr<Waiter>& waiter) {
  if (std::exchange(waits_for_others_, false)) {
    budget_.withdraw(waiter);
  }
}

}  // namespace msgr
