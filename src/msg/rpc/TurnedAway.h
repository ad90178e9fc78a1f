#pragma once

#include <map>
#include <set>

#include "msg/rpc/RpcWire.h"

namespace msgr::detail {

/// The requests that a busy callee has sent back, until each has come again or been cancelled.
/// Later requests of the same line must not run before them.
class TurnedAway {
 public:
  using Key = std::pair<SessionId, CallId>;
  /// The priority, and whether the handler is queued. Only such requests arrive in order.
  using Line = std::pair<uint16_t, bool>;

  bool empty() const { return lines_.empty(); }

  bool has_earlier(const Key& key, Line line) const {
    const auto first = in_order_.lower_bound({line, {key.first, 0}});
    return first != in_order_.end() && *first < std::pair(line, key);
  }

  /// Only a caller that breaks the protocol reaches the limit, and it loses only its order.
  void add(const Key& key, Line line) {
    if (lines_.size() < 2 * wire::kMostRequestsOut && lines_.emplace(key, line).second) {
      in_order_.emplace(line, key);
    }
  }

  void remove(const Key& key) {
    if (const auto found = lines_.find(key); found != lines_.end()) {
      in_order_.erase({found->second, key});
      lines_.erase(found);
    }
  }

 private:
  std::map<Key, Line> lines_;
  std::set<std::pair<Line, Key>> in_order_;
};

}  // namespace msgr::detail
