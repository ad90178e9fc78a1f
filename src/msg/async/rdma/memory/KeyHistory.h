#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <unordered_set>

namespace msgr::rdma {

/// The window keys that a socket has revoked lately. A key is the window's index and a tag of only
/// 8 bits, and windows and indexes are reused, so without this a revoked key would soon fit again.
class KeyHistory {
 public:
  /// A revoked key is not given out again until this many others have been.
  static constexpr size_t kKeys = 16384;
  /// The remaining tags are for offers, so that no revoked key fits one of those either.
  static constexpr uint32_t kTags = 240;
  /// While this many used-up windows are set aside, the oldest of them gets its tags back.
  static constexpr size_t kSpentWindows = kKeys / (kTags - 1) + 1;

  /// The key for an offer through the window whose key is now `current`.
  static uint32_t next_offer_key(uint32_t current) {
    return index_bits(current) | (kTags + (current + 1) % (256 - kTags));
  }

  /// A key for the window whose key is now `current`; nothing if all its tags are in the history.
  std::optional<uint32_t> next_key(uint32_t current) {
    while (!oldest_first_.empty() && oldest_first_.front().free_at <= given_) {
      revoked_.erase(oldest_first_.front().key);
      oldest_first_.pop_front();
    }
    for (uint32_t step = 1; step <= kTags; ++step) {
      const uint32_t key = index_bits(current) | ((current & 0xffU) + step) % kTags;
      if (key != current && !revoked_.contains(key)) {
        ++given_;
        return key;
      }
    }
    return std::nullopt;
  }

  /// Call it before the key's window, or its index, can be used again.
  void on_revoked(uint32_t key) {
    revoked_.insert(key);
    oldest_first_.push_back({key, given_ + kKeys});
  }

 private:
  struct Revoked {
    uint32_t key;
    uint64_t free_at;  // A value of given_.
  };

  static uint32_t index_bits(uint32_t key) { return key & ~0xffU; }

  uint64_t given_ = 0;
  std::unordered_set<uint32_t> revoked_;
  std::list<Revoked> oldest_first_;
};

}  // namespace msgr::rdma
