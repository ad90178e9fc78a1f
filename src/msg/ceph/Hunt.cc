#include "msg/ceph/Hunt.h"

#include <fmt/core.h>

#include <algorithm>

namespace msgr::ceph {

void Hunt::learn(const AddressList& addresses) {
  constexpr size_t kMostAddresses = 64;
  has_logged_in_ = true;
  learnt_.clear();
  for (const Address& address : addresses) {
    if (address.kind == Address::Kind::v2 && learnt_.size() < kMostAddresses) {
      learnt_.push_back(address.to_string());
    }
  }
}

void Hunt::begin_round(std::string_view lost) {
  untried_.clear();
  failures_.clear();
  for (std::vector<std::string>* monitors : {&learnt_, &configured_}) {
    std::ranges::shuffle(*monitors, random_);
    for (const std::string& monitor : *monitors) {
      if (std::ranges::find(untried_, monitor) == untried_.end()) {
        untried_.push_back(monitor);
      }
    }
  }
  if (std::erase(untried_, lost) > 0) {
    untried_.emplace_back(lost);
  }
  std::ranges::reverse(untried_);
}

std::optional<std::string> Hunt::next() {
  if (untried_.empty()) {
    return std::nullopt;
  }
  std::string monitor = std::move(untried_.back());
  untried_.pop_back();
  return monitor;
}

void Hunt::on_failure(std::string_view monitor, const Error& reason) {
  failures_.emplace_back(reason.code(), fmt::format("{}: {}", monitor, reason.message()));
}

void Hunt::on_success() {
  patience_ = limits_.patience;
  backoff_ = {};
}

Duration Hunt::back_off() {
  constexpr int kMostPatience = 8;
  if (std::ranges::count(failures_, Errc::timed_out, &Error::code) > 0) {
    patience_ = std::min(2 * patience_, kMostPatience * limits_.patience);
  }
  backoff_ = std::min(std::max(2 * backoff_, limits_.initial_backoff), limits_.max_backoff);
  // The jitter keeps the clients of a monitor that returns from arriving all at once.
  return backoff_ - Duration(random_() % static_cast<uint64_t>(backoff_.count() / 4 + 1));
}

Error Hunt::failures() const {
  // All monitors have the same keys, so one refusal tells more than the others' silence. But if our
  // key has worked before, that address may have passed to another cluster.
  const auto refusals = std::ranges::count(failures_, Errc::permission_denied, &Error::code);
  if (refusals > 0 && (!has_logged_in_ || refusals == std::ssize(failures_))) {
    const Error& refusal = *std::ranges::find(failures_, Errc::permission_denied, &Error::code);
    return {Errc::permission_denied, "cannot log in to the monitor " + refusal.message()};
  }
  if (failures_.empty()) {
    return {};
  }
  // Sorted, so that the same failures give the same text.
  std::vector<std::string> reasons;
  std::ranges::transform(failures_, std::back_inserter(reasons), &Error::message);
  std::ranges::sort(reasons);
  constexpr size_t kMostShown = 5;
  std::string text = "cannot reach a monitor (mon_host): " + reasons.front();
  for (size_t i = 1; i < std::min(reasons.size(), kMostShown); ++i) {
    text += "; " + reasons[i];
  }
  return {Errc::unreachable, text};
}

}  // namespace msgr::ceph
