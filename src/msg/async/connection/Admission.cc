#include "msg/async/connection/Admission.h"

namespace msgr {
namespace {

bool has_own_throttle(const Policy& policy) {
  return policy.connection_throttle_bytes != 0 || policy.connection_throttle_messages != 0;
}

}  // namespace

/// Lives as long as any message that was charged to it.
class Admission::Throttles final : public ReceiveAccount {
 public:
  Throttles(std::shared_ptr<Throttle> of_connection, std::shared_ptr<Throttle> of_type)
      : own(std::move(of_connection)), type(std::move(of_type)) {}

  void refund(uint64_t bytes) override {
    if (type) {
      type->give_back(bytes);
    }
    if (own) {
      own->give_back(bytes);
    }
  }

  const std::shared_ptr<Throttle> own;
  const std::shared_ptr<Throttle> type;
};

Admission::Admission(MessengerCore& core, const std::weak_ptr<RoomWaiter>& waiter,
                     const PeerRules& rules)
    : core_(core), waiter_(waiter) {
  set_rules(rules);
}

void Admission::set_rules(const PeerRules& rules) {
  const Policy& policy = rules.policy;
  const std::shared_ptr<Throttles> latest = next_account_ ? next_account_ : account_;
  // One that exists stays, so that it goes on counting what is held.
  std::shared_ptr<Throttle> own = latest ? latest->own : nullptr;
  if (!own && has_own_throttle(policy)) {
    own = std::make_shared<Throttle>(0, 0, Throttle::Users::one_connection);
  }
  if (own) {
    own->set_limits(policy.connection_throttle_bytes, policy.connection_throttle_messages);
  }
  if (latest || own || rules.throttle) {
    (taken_ > 0 || waiting_ ? next_account_ : account_) =
        std::make_shared<Throttles>(std::move(own), rules.throttle);
  }
  limit_bytes_ = UINT64_MAX;
  for (const uint64_t limit : {policy.throttle_bytes, policy.connection_throttle_bytes,
                               core_.settings.receive_budget_bytes.get()}) {
    limit_bytes_ = limit != 0 ? std::min(limit_bytes_, limit) : limit_bytes_;
  }
}

Obstacle Admission::take_throttles(uint64_t bytes) {
  constexpr uint64_t kOrdinaryShare = 64;
  constexpr std::array kObstacles = {Obstacle::connection_throttle, Obstacle::type_throttle,
                                     Obstacle::receive_budget};
  if (!waiting_) {  // Otherwise the message keeps its steps, even if the options have changed.
    Throttle* budget = bytes <= core_.settings.receive_budget_bytes / kOrdinaryShare
                           ? &core_.ordinary_receive_budget
                           : &core_.huge_receive_budget;
    steps_ = {account_ ? account_->own.get() : nullptr, account_ ? account_->type.get() : nullptr,
              bytes > kUnbudgetedBytes ? budget : nullptr};
  }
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
  if (next_account_) {
    account_ = std::move(next_account_);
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
