#pragma once

#include <map>
#include <mutex>

#include "msg/Entity.h"
#include "msg/Policy.h"
#include "msg/async/Throttle.h"

namespace msgr {

struct PeerRules {
  Policy policy;
  /// Shared by the connections under this policy; null if it sets no limit.
  std::shared_ptr<Throttle> throttle;
};

/// The policy for each type of peer. Thread-safe.
class PolicyTable {
 public:
  /// `EntityType::any` stands for the default.
  void set(EntityType type, const Policy& policy) {
    const std::lock_guard lock(mutex_);
    const bool limited = policy.throttle_bytes != 0 || policy.throttle_messages != 0;
    rules_[type] = {policy, limited ? std::make_shared<Throttle>(policy.throttle_bytes,
                                                                 policy.throttle_messages)
                                    : nullptr};
  }

  PeerRules get(EntityType type) const {
    const std::lock_guard lock(mutex_);
    return rules_.at(rules_.contains(type) ? type : EntityType::any);
  }

 private:
  mutable std::mutex mutex_;
  std::map<EntityType, PeerRules> rules_ = {{EntityType::any, {}}};
};

}  // namespace msgr
