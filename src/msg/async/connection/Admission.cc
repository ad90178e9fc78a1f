#include "msg/async/connection/Admission.h"

namespace msgr {
namespace {

bool has_own_throttle(const Policy& policy) {
  return policy.connection_throttle_bytes != 0 || policy.connection_throttle_messages != 0;
}

std::unique_ptr<Throttle> own_throttle(const Policy& policy) {
  return has_own_throttle(policy) ? std::make_unique<Throttle>(policy.connection_throttle_bytes,
                                                               policy.connection_throttle_messages,
                                                               Throttle::Users::one_connection)
                                  : nullptr;
}

}  // namespace

/// Lives as long as any message that was charged to it.
class Admission::Throttles final : public ReceiveAccount {
 public:
  explicit Throttles(const PeerRules& rules)
      : own(own_throttle(rules.policy)), type(rules.throttle) {}

  void refund(uint64_t bytes) override {
    if (type) {
      type->give_back(bytes);
    }
    if (own) {
      own->give_back(bytes);
    }
  }

  const std::unique_ptr<Throttle> own;
  const std::shared_ptr<Throttle> type;
};

Admission::Admission(MessengerCore& core, const std::weak_ptr<RoomWaiter>& waiter,
                     const PeerRules& rules)
    : core_(core), waiter_(waiter) {
  if (rules.throttle || has_own_throttle(rules.policy)) {
    account_ = std::make_shared<Throttles>(rules);
  }
  for (const uint64_t limit : {rules.policy.throttle_bytes, rules.policy.connection_throttle_bytes,
                               core.settings.receive_budget_bytes}) {
    limit_bytes_ = limit != 0 ? std::min(limit_bytes_, limit) : limit_bytes_;
  }
}

Obstacle Admission::take_throttles(uint64_t bytes) {
  constexpr uint64_t kOrdinaryShare = 64;
  constexpr std::array kObstacles = {Obstacle::connection_throttle, Obstacle::type_throttle,
                                     Obstacle::receive_budget};
  Throttle* budget = bytes <= core_.settings.receive_budget_bytes / kOrdinaryShare
                         ? &core_.ordinary_receive_budget
                         : &core_.huge_receive_budget;
  steps_ = {account_ ? account_->own.get() : nullptr, account_ ? account_->type.get() : nullptr,
            bytes > kUnbudgetedBytes ? budget : nullptr};
  bytes_ = bytes;
  for (; taken_ < steps_.size(); ++taken_) {
    waiting_ = steps_[taken_] != nullptr && !steps_[taken_]->try_take(bytes, waiter_);
    if (waiting_) {
      return kObstacles[taken_];
    }
  }
  return Obstacle::none;
}

void Admission::charge_account(Message& message) {
  MessageAccess::charge(message, account_, bytes_);
  steps_[0] = steps_[1] = nullptr;
}

void Admission::release() {
  if (std::exchange(waiting_, false)) {
    steps_[taken_]->leave(waiter_);
  }
  while (taken_ > 0) {
    if (Throttle* throttle = steps_[--taken_]) {
      throttle->give_back(bytes_);
    }
  }
}

protocol::Demand Admission::demand() const {
  if (taken_ < steps_.size()) {
    return {};
  }
  const protocol::Demand for_budget = steps_.back() ? steps_.back()->demand() : protocol::Demand();
  protocol::Demand demand =
      !for_budget.awaited && account_ && account_->type ? account_->type->demand() : for_budget;
  demand.own_bytes = bytes_;
  return demand;
}

std::string Admission::name_of(Obstacle obstacle, const Policy& policy) {
  const auto fields = [](const std::string& stem, uint64_t bytes, uint64_t messages) {
    return bytes == 0 ? stem + "messages"
                      : stem + (messages == 0 ? "bytes" : "bytes or " + stem + "messages");
  };
  switch (obstacle) {
    case Obstacle::paused:
      return "paused";
    case Obstacle::dispatch_queue:
      return "ms_dispatch_throttle_bytes";
    case Obstacle::connection_throttle:
      return fields("connection_throttle_", policy.connection_throttle_bytes,
                    policy.connection_throttle_messages);
    case Obstacle::type_throttle:
      return fields("throttle_", policy.throttle_bytes, policy.throttle_messages);
    case Obstacle::receive_budget:
      return "ms_receive_budget_bytes";
    case Obstacle::none:
      break;
  }
  return {};
}

}  // namespace msgr
