#pragma once

#include <algorithm>
#include <cstdint>

#include "msg/Time.h"

namespace msgr::shm {

/// Decides, at the reader, whether a long stream of bulk data is copied once or goes through the
/// ring. One copy is not always cheaper: the kernel pins each page first, and on some processors
/// that takes several times as long as both copies through a ring that stays in the cache.
///
/// It begins with one copy, and now and then tries the way that it is not using.
class CopyChoice {
 public:
  static constexpr uint64_t kFirstRunBytes = uint64_t{32} << 20U;
  static constexpr uint64_t kTrialBytes = uint64_t{8} << 20U;
  static constexpr uint64_t kRunBytes = uint64_t{1} << 30U;

  bool wants_offers() const { return prefers_offers_ != in_trial_; }

  /// The reader took `time` to copy `size` bytes, of an offer or else from the ring.
  void on_copied(bool offered, size_t size, Duration time) {
    follow(offered ? offer_cost_ : ring_cost_,
           static_cast<double>(time.count()) / static_cast<double>(size));
    if (offered != wants_offers()) {
      return;  // The writer has yet to follow, or the piece was too small to be offered.
    }
    if (size < bytes_left_) {
      bytes_left_ -= size;
      return;
    }
    in_trial_ = !in_trial_;
    bytes_left_ = in_trial_ ? kTrialBytes : kRunBytes;
    if (!in_trial_) {
      // The ring costs the writer a copy too, so it must win clearly.
      prefers_offers_ = offer_cost_ <= 1.25 * ring_cost_;
    }
  }

 private:
  /// It falls fast and rises slowly, so page faults and lost time slices hardly move it.
  static void follow(double& cost, double sample) {
    cost = cost == 0 ? sample : std::clamp(sample, cost / 4, cost * 1.2);
  }

  // The time for each byte; 0 until it has been measured.
  double offer_cost_ = 0;
  double ring_cost_ = 0;
  uint64_t bytes_left_ = kFirstRunBytes;
  bool prefers_offers_ = true;
  bool in_trial_ = false;
};

}  // namespace msgr::shm
