#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <unordered_set>

namespace msgr::rdma {

/// The window keys that a socket has given out lately. A key is the window's index and a tag of
/// only 8 bits, and a driver may hand out one index again and again, so without this a revoked key
/// would soon fit a new window.
class KeyHistory {
 public:
  static constexpr size_t kKeys = 16384;
  /// While this many used-up windows stay allocated, a new one gets an index with a tag left.
  static constexpr size_t kSpentWindows = kKeys / 255 + 1;

  /// A key for the window whose key is now `current`; nothing if all its tags are in the history.
  std::optional<uint32_t> next_key(uint32_t current) {
    for (int tries = 0; tries < 256; ++tries) {
      const uint32_t key = (current & ~0xffU) | ++tag_;
      if (key != current && recent_.insert(key).second) {
        oldest_first_.push_back(key);
        if (oldest_first_.size() > kKeys) {
          recent_.erase(oldest_first_.front());
          oldest_first_.pop_front();
        }
        return key;
      }
    }
    return std::nullopt;
  }

 private:
  uint8_t tag_ = 0;
  std::unordered_set<uint32_t> recent_;
  std::list<uint32_t> oldest_first_;
};

}  // namespace msgr::rdma
