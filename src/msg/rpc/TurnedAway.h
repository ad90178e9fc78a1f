#pragma once

#include <map>
#include <set>

#include "msg/rpc/RpcWire.h"

namespace msgr::detail {

/// The requests that a busy callee has sent back, until each has come again or been cancelled.
/// Later requests of the same priority must not run before them.
class TurnedAway {
 public:
  using Key = std::pair<SessionId, CallId>;

  bool empty() const { return priorities_.empty(); }

  bool has_earlier(const Key& key, uint16_t priority) const {
    const auto first = in_order_.lower_bound({priority, {key.first, 0}});
    return first != in_order_.end() && *first < std::pair(priority, key);
  }

  /// Only a caller that breaks the protocol reaches the limit, and it loses only its order.
  void add(const Key& key, uint16_t priority) {
    if (priorities_.size() < 2 * wire::kMostRequestsOut &&
        priorities_.emplace(key, priority).second) {
      in_order_.emplace(priority, key);
    }
  }

  void remove(const Key& key) {
    if (const auto found = priorities_.find(key); found != priorities_.end()) {
      in_order_.erase({found->second, key});
      priorities_.erase(found);
    }
  }

 private:
  std::map<Key, uint16_t> priorities_;
  std::set<std::pair<uint16_t, Key>> in_order_;
};

}  // namespace msgr::detail
