#include "test/msgr/sim/oracle/Debts.h"

#include <algorithm>

namespace msgr::sim {
namespace {

bool receiver_discarded(const Ledger& ledger, const Record& record) {
  for (const auto& [process, time] : record.arrivals) {
    const Life& life = *std::ranges::find(ledger.lives, process, &Life::process);
    const auto dropped = life.dropped_at.find(record.sender->life->node);
    if (life.messenger == nullptr ||
        (dropped != life.dropped_at.end() && dropped->second >= time)) {
      return true;
    }
  }
  return false;
}

std::string debt_of(const Ledger& ledger, const Record& record) {
  const Handle& sender = *record.sender;
  if (record.refused || !sender.peer) {
    return {};
  }
  if (!record.outcome) {
    return stranded(ledger, sender)
               ? ""
               : fmt::format("stuck: m{} of {} has no outcome", record.id, sender.name());
  }
  if (record.outcome == Outcome::acknowledged) {
    return record.receiver != nullptr || receiver_discarded(ledger, record)
               ? ""
               : fmt::format("lost: m{} is acknowledged, but was never dispatched", record.id);
  }
  if (record.given_up) {
    return {};
  }
  if (sender.policy.lossy) {
    return record.receiver != nullptr || !sender.open()
               ? ""
               : fmt::format("lost: m{} is missing, though {} is open", record.id, sender.name());
  }
  if (sender.flushed && !record.session_had_ended) {
    return fmt::format("flush: {} closed without an error, but m{} is {}", sender.name(), record.id,
                       to_string(*record.outcome));
  }
  // Even without resetcheck, as the protocol has a full reset discard the queue.
  const bool peer_restarted = sender.restart_reported_after >= record.id;
  if (sender.abandoned() || sender.reset || (record.tied && record.session_had_ended) ||
      peer_restarted) {
    return {};
  }
  return fmt::format("lost: {} gave up m{} for no reason", sender.name(), record.id);
}

/// One that the application has given up is told nothing.
bool room_was_reported(const Ledger& ledger, const Handle& evicted) {
  return std::ranges::any_of(ledger.handles, [&](const Handle& other) {
    return other.life == evicted.life && &other != &evicted &&
           (other.told_of_room_at >= *evicted.made_way_at || other.abandoned());
  });
}

std::string debt_of(const Ledger& ledger, const Handle& handle) {
  if (handle.closes_pending > 0 && !stranded(ledger, handle)) {
    return fmt::format("stuck: a close of {} has not completed", handle.name());
  }
  if (handle.made_way_at && !room_was_reported(ledger, handle)) {
    return fmt::format("reset: {} made way, but no other connection waited", handle.name());
  }
  if (handle.abandoned()) {
    return {};
  }
  if (!handle.open() && !handle.reset) {
    return fmt::format("reset: {} ended without a word", handle.name());
  }
  if (handle.open() && handle.partners.size() > handle.restarts + 1) {
    return fmt::format("restart: {} talked to {} lives of its peer, but reported {} restarts",
                       handle.name(), handle.partners.size(), handle.restarts);
  }
  if (handle.open() && handle.owed_room && handle.life->messenger->stats().send_queue_bytes == 0) {
    return fmt::format("stuck: {} never said that it has room again", handle.name());
  }
  return {};
}

}  // namespace

bool stranded(const Ledger& ledger, const Handle& handle) {
  if (!handle.alive() || !handle.policy.server || handle.policy.lossy) {
    return false;
  }
  // A client that is not bound has another nonce in each life.
  const uint32_t nonce = handle.connection.lock()->info().peer_addresses.at(0).nonce;
  return std::ranges::none_of(ledger.handles, [&](const Handle& other) {
    return other.life->node == handle.peer && other.peer == handle.life->node && other.alive() &&
           other.life->messenger->addresses().at(0).nonce == nonce;
  });
}

std::string first_debt(const Ledger& ledger) {
  for (const Record& record : ledger.records) {
    if (std::string debt = debt_of(ledger, record); !debt.empty()) {
      return debt;
    }
  }
  for (const Handle& handle : ledger.handles) {
    if (std::string debt = debt_of(ledger, handle); !debt.empty()) {
      return debt;
    }
  }
  return {};
}

void final_audit(const Ledger& ledger, Simulation& simulation) {
  for (const Record& record : ledger.records) {
    if (!record.refused && !record.outcome) {
      simulation.fail("outcome: m{} never got one", record.id);
    }
    if (record.outcome == Outcome::not_sent && !record.arrivals.empty()) {
      simulation.fail("outcome: m{} is not_sent, but reached its peer", record.id);
    }
  }
  for (const Handle& handle : ledger.handles) {
    if (handle.closes_pending > 0) {
      simulation.fail("close: a completion of {} never ran", handle.name());
    }
    if (handle.owed_tag != 0) {
      simulation.fail("outcome: {} did not report a tag as unsent", handle.name());
    }
    if (!handle.connection.expired()) {
      simulation.fail("leak: {} outlives its last handle", handle.name());
    }
  }
  for (const Life& life : ledger.lives) {
    if (const std::string leaks = life.process->leaks(); !leaks.empty()) {
      simulation.fail("leak: {} left {}", life.process->name(), leaks);
    }
  }
}

}  // namespace msgr::sim
