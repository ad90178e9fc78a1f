#pragma once

#include "msg/Error.h"
#include "msg/async/dispatch/SendBudget.h"

namespace msgr {

/// Charges one connection's queued messages to its own send limit and to the messenger's
/// SendBudget, and tracks its wait for room. take(), give_back() and the getters may be called on
/// any thread, and the rest only on the connection's worker.
class SendAccount {
 public:
  /// What messages of the highest priority may hold, however full the queues are.
  static constexpr uint64_t kUrgentBytes = uint64_t{64} << 10U;

  /// The cost of one message, or the sum for several.
  struct Charge {
    uint64_t bytes = 0;
    uint64_t urgent_bytes = 0;  ///< The part that is in messages of the highest priority.

    Charge& operator+=(const Charge& more) {
      bytes += more.bytes;
      urgent_bytes += more.urgent_bytes;
      return *this;
    }
  };

  /// True if there was no room. It is cheaper than an Error, which most messages do not need.
  struct [[nodiscard]] Refusal {
    const char* reason = nullptr;

    explicit operator bool() const { return reason != nullptr; }
    Error to_error() const { return {Errc::queue_full, reason}; }
  };

  /// `waiter` must outlive the account, and may be set later.
  SendAccount(SendBudget& budget, uint64_t max_bytes, const std::weak_ptr<RoomWaiter>& waiter)
      : budget_(budget), waiter_(waiter), own_(max_bytes) {}

  void set_limit(uint64_t max_bytes) { own_.set_limit(max_bytes); }
  uint64_t bytes() const { return own_.bytes(); }
  bool overdrawn() const { return overdrawn_bytes_.load() != 0; }
  bool awaits_room() const { return refused_.load().bytes != 0; }

  /// After a failure, finds_room() reports when the message would fit.
  Refusal take(Charge charge) {
    if (charge.urgent_bytes != 0) {
      return take_urgent(charge.bytes);
    }
    return take_ordinary({charge.bytes, 0});
  }
  void give_back(Charge charge) {
    if (charge.urgent_bytes != 0) {
      urgent_bytes_ -= charge.urgent_bytes;
    }
    if (overdrawn_bytes_.load(std::memory_order_relaxed) != 0) {
      end_overdraft();
    }
    own_.give_back(charge.bytes);
    budget_.give_back(charge.bytes);
  }

  /// Only a connection with a socket may use the overdraft, so dead peers cannot use it up.
  void set_connected(bool connected);
  /// Frees the overdraft for other connections. The message still counts against the budget.
  void end_overdraft();

  /// Whether the message that take() last refused would fit now. It returns true only once, and the
  /// caller must then call SendBudget::pass_on(). If the budget is what lacks room, the waiter is
  /// woken when other connections have freed some.
  bool finds_room();
  /// Whether the latest finds_room() failed for the messenger's limit, and not for our own.
  bool waits_for_others() const { return waits_for_others_; }
  bool other_sockets_wait() const { return budget_.connected_waiters() > (counted_ ? 1 : 0); }
  void stop_waiting();

 private:
  struct Wanted {
    uint64_t bytes : 63;
    uint64_t urgent : 1;
  };

  Refusal take_ordinary(Wanted wanted) {
    uint64_t held = 0;
    if (!own_.try_take(wanted.bytes, held)) {
      return refuse(wanted, false);
    }
    return budget_.try_take({held, wanted.bytes}) ? Refusal() : overdraw_or_refuse(held, wanted);
  }
  Refusal take_urgent(uint64_t bytes);
  Refusal overdraw_or_refuse(uint64_t held, Wanted wanted);
  Refusal refuse(Wanted wanted, bool by_messenger);
  bool finds_shared_room(Wanted wanted, uint64_t held);
  void set_waiting(bool waiting);

  SendBudget& budget_;
  const std::weak_ptr<RoomWaiter>& waiter_;
  ByteLimit own_;
  std::atomic<uint64_t> urgent_bytes_ = 0;
  std::atomic<uint64_t> overdrawn_bytes_ = 0;
  std::atomic<Wanted> refused_{};
  std::atomic<bool> connected_ = false;
  std::atomic<bool> overdraft_turn_ = false;
  bool waits_for_others_ = false;
  bool counted_ = false;  // Among the budget's connected_waiters().
};

}  // namespace msgr
