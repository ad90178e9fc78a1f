#pragma once

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "msg/Address.h"
#include "msg/Time.h"

namespace msgr::ceph {

/// Decides which monitor to try next. A round tries each once, in a random order so that clients
/// spread out. It has no I/O and no clock.
class Hunt {
 public:
  struct Limits {
    Duration patience{};
    Duration initial_backoff{};
    Duration max_backoff{};
  };

  Hunt(std::vector<std::string> configured, const Limits& limits, uint64_t seed)
      : configured_(std::move(configured)),
        limits_(limits),
        patience_(limits.patience),
        random_(seed) {}

  /// From the monitors' own map. Those of `mon_host` stay, and come after them.
  void learn(const AddressList& addresses);

  /// `lost` comes last, if it is not empty.
  void begin_round(std::string_view lost = {});
  /// Nothing once the round is over.
  std::optional<std::string> next();
  void on_failure(std::string_view monitor, const Error& reason);
  /// A session has lasted, so the pauses and the patience start afresh.
  void on_success();
  /// After a round in which all have failed. Returns the pause before the next.
  Duration back_off();

  /// How long one monitor may take. It grows while they time out, for the sake of a slow link.
  Duration patience() const { return patience_; }
  /// Those of this round in one sentence; empty if there are none yet.
  Error failures() const;

 private:
  std::vector<std::string> configured_;
  std::vector<std::string> learnt_;
  const Limits limits_;
  Duration patience_;
  Duration backoff_{};
  bool has_logged_in_ = false;
  std::mt19937_64 random_;

  std::vector<std::string> untried_;  // The next one is last.
  std::vector<Error> failures_;
};

}  // namespace msgr::ceph
