#pragma once

#include "msg/async/connection/Notifier.h"
#include "msg/async/connection/OneSidedCalls.h"
#include "msg/async/core/DrainRound.h"

namespace msgr {

/// A connection's part in its messenger's drain. The connection's worker owns it.
class Departure {
 public:
  Departure(MessengerCore& core, Status& status, Notifier& notifier, const Sender& sender,
            ReadyLink& link, const OneSidedCalls& one_sided)
      : core_(core),
        status_(status),
        notifier_(notifier),
        sender_(sender),
        link_(link),
        one_sided_(one_sided) {}

  /// Returns whether the connection is to close now.
  bool take_part_in(const std::shared_ptr<DrainRound>& round, bool can_dial) {
    switch (round->stage) {
      case DrainRound::Stage::announce:
        announce(*round->findings);
        look_for_work(round, true);
        return false;
      case DrainRound::Stage::stop_taking:
        if (link_.stop_taking_messages() && has_work(true)) {
          round->findings->abandoned = true;
        }
        look_for_work(round, false);
        return false;
      case DrainRound::Stage::flush:
        return flush(round->findings, can_dial);
      case DrainRound::Stage::cut_off:
        break;
    }
    if (has_work(true) || !sender_.empty() || notifier_.inbox().bytes() != 0) {
      status_.log(LogLevel::warning,
                  "the drain has run out of time, and cuts off work on this connection");
    }
    return true;
  }

 private:
  void announce(DrainRound::Findings& findings) {
    if (link_.is_open()) {
      link_.announce_leaving();
      if (link_.awaits_earlier_messages()) {
        findings.busy = true;
      }
    }
  }

  /// By way of the dispatch queue, so that the handlers have seen all that has arrived.
  void look_for_work(const std::shared_ptr<DrainRound>& round, bool receiving) {
    Task dispatched = [this, connection = status_.handle(), round, receiving] {
      connection->post([this, round, receiving] {
        if (has_work(receiving)) {
          round->findings->busy = true;
        }
      });
    };
    core_.dispatch_queue->push_event(notifier_.inbox(), dispatched);
  }

  bool has_work(bool receiving) {
    return status_.state() != ConnectionState::closed &&
           (one_sided_.has_transfers() || notifier_.dispatchers_have_work(receiving));
  }

  bool flush(const std::shared_ptr<DrainRound::Findings>& findings, bool can_dial) {
    const bool peer_is_gone =
        link_.peer_has_left() || (status_.state() == ConnectionState::standby && !can_dial);
    if (peer_is_gone && !sender_.empty()) {
      findings->undelivered = true;
    }
    if (peer_is_gone || (link_.is_open() && link_.has_nothing_to_confirm())) {
      return true;
    }
    if (!status_.refusing_sends) {
      status_.handle()->close_after_flush(
          [findings, queued = !sender_.empty()](const Error& error) {
            if (queued && error && error.code() != Errc::closed) {
              findings->undelivered = true;
            }
          });
    }
    return false;
  }

  MessengerCore& core_;
  Status& status_;
  Notifier& notifier_;
  const Sender& sender_;
  ReadyLink& link_;
  const OneSidedCalls& one_sided_;
};

}  // namespace msgr
