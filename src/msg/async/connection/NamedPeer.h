#pragma once

#include <algorithm>

#include "msg/async/address/HostName.h"
#include "msg/async/connection/Status.h"

namespace msgr {

/// Finds the addresses to dial for a peer that is known by name. Each round of dials begins with a
/// lookup, since the last address may be another host's by now. The connection's worker owns it.
class NamedPeer {
 public:
  using Found = Callback<void(const Result<Address>&)>;

  struct Failure {
    Error reason{};
    bool hopeless = false;
  };

  NamedPeer(HostName host, Resolver& resolver, Status& status)
      : host_(std::move(host)), resolver_(resolver), status_(status) {}

  const HostName& host() const { return host_; }
  bool has_untried_address() const { return tried_ < round_.size(); }
  bool is_searching() const { return static_cast<bool>(found_); }

  /// Gives `found` the round's next address at once, or else the first of a new round later.
  void find_next(Worker& worker, Found found) {
    if (has_untried_address()) {
      return found(round_[tried_++]);
    }
    found_ = std::move(found);
    if (!round_.empty()) {
      // A session must not depend on a name server to get over a broken socket.
      patience_ = worker.make_timer([this] { begin_round(); });
      patience_->set(worker.now() + kPatienceWithKnownAddresses);
    }
    if (!std::exchange(asking_, true)) {
      status_.debug("looking up {}", host_.name);
      resolver_.look_up(host_.name, [this, weak = std::weak_ptr(status_.handle())](
                                        const Resolver::Answer& answer) {
        if (const ConnectionRef connection = weak.lock()) {
          connection->post([this, answer] { on_answer(answer); });
        }
      });
    }
  }
  void stop_searching() {
    found_ = {};
    patience_.reset();
  }
  /// Returns the round's most telling failure so far. An address where nothing listens says least.
  Failure on_failure(Failure failure) {
    const Errc code = telling_.reason.code();
    if (code == Errc::ok || code == Errc::refused || code == Errc::unreachable) {
      telling_ = std::move(failure);
    }
    return telling_;
  }
  /// The latest address has worked, so it goes first in the next round.
  void on_connected() {
    working_ = round_.at(tried_ - 1);
    tried_ = round_.size();
  }

 private:
  static constexpr std::chrono::seconds kPatienceWithKnownAddresses{1};

  void on_answer(const Resolver::Answer& answer) {
    asking_ = false;
    if (!answer.error || answer.name_is_gone) {
      known_.emplace();
      for (const SocketAddress& ip : answer.addresses) {
        known_->push_back(host_.at(ip));
      }
    }
    status_.debug(
        "{}", answer.error ? answer.error.message() : host_.name + " is at " + to_string(*known_));
    if (is_searching()) {
      begin_round(answer.error);
    }
  }

  void begin_round(const Error& failure = {}) {
    if (known_) {
      round_ = *std::exchange(known_, std::nullopt);
    }
    if (const auto working = std::ranges::find(round_, working_); working != round_.end()) {
      std::rotate(round_.begin(), working, working + 1);
    }
    tried_ = 0;
    telling_ = {};
    const Found found = std::exchange(found_, {});
    if (patience_) {
      patience_->cancel();
    }
    if (round_.empty()) {
      return found(failure ? failure
                           : Error(Errc::unknown_host, "cannot find the host " + host_.name));
    }
    found(round_[tried_++]);
  }

  const HostName host_;
  Resolver& resolver_;
  Status& status_;
  AddressList round_;
  size_t tried_ = 0;
  std::optional<AddressList> known_;  // An answer that no round has used yet.
  Address working_;
  Failure telling_;
  bool asking_ = false;  // At most one lookup, however long it takes.
  Found found_;
  std::unique_ptr<Timer> patience_;
};

}  // namespace msgr
