#pragma once

#include <map>
#include <mutex>

#include "msg/Entity.h"
#include "msg/Policy.h"
#include "msg/async/dispatch/Throttle.h"
#include "msg/internal/PolicyThrottles.h"

namespace msgr {

struct PeerRules {
  Policy policy;
  /// Shared by the connections with that type of peer; null if the policy sets no limit.
  std::shared_ptr<Throttle> throttle;
};

/// The policy and the one throttle for each type of peer. Thread-safe.
class PolicyTable {
 public:
  /// `EntityType::any` stands for the default.
  void set(EntityType type, const Policy& policy) {
    const std::lock_guard lock(mutex_);
    set_locked(type, policy);
  }
  void set_throttles(EntityType type, const Policy& limits) {
    const std::lock_guard lock(mutex_);
    set_locked(type, with_throttles(policy_of(type), limits));
  }
  /// Whether the policy that was set for `owner` is the one for `type`.
  bool governs(EntityType owner, EntityType type) {
    const std::lock_guard lock(mutex_);
    return owner == (policies_.contains(type) ? type : EntityType::any);
  }

  PeerRules get(EntityType type) {
    const std::lock_guard lock(mutex_);
    const Policy& policy = policy_of(type);
    if (policy.throttle_bytes == 0 && policy.throttle_messages == 0) {
      return {policy, nullptr};
    }
    // Unknown types share one throttle, or a peer could escape it by inventing a type.
    const bool known = policies_.contains(type) || parse_entity_type(to_string(type));
    const auto made = std::make_shared<Throttle>(policy.throttle_bytes, policy.throttle_messages);
    return {policy, throttles_.try_emplace(known ? type : EntityType::any, made).first->second};
  }

  std::map<EntityType, Policy> all() {
    const std::lock_guard lock(mutex_);
    return policies_;
  }

 private:
  void set_locked(EntityType type, const Policy& policy) {
    policies_[type] = policy;
    // Waking a connection only posts to its worker, so it can be done under this lock.
    for (const auto& [throttled, throttle] : throttles_) {
      const Policy& current = policy_of(throttled);
      throttle->set_limits(current.throttle_bytes, current.throttle_messages);
    }
  }
  const Policy& policy_of(EntityType type) const {
    return policies_.at(policies_.contains(type) ? type : EntityType::any);
  }

  std::mutex mutex_;
  std::map<EntityType, Policy> policies_ = {{EntityType::any, {}}};
  std::map<EntityType, std::shared_ptr<Throttle>> throttles_;
};

}  // namespace msgr
