#include "test/msgr/sim/oracle/Oracle.h"

#include <algorithm>
#include <utility>

#include "test/msgr/support/Pattern.h"

namespace msgr::sim {
namespace {

uint16_t type_of(const Letter& letter) {
  return 0x100U | (letter.fast ? kFastTypeBit : 0U) | (letter.wants_reply ? kReplyTypeBit : 0U);
}

void add_once(std::vector<const Handle*>& handles, const Handle* handle) {
  if (std::ranges::find(handles, handle) == handles.end()) {
    handles.push_back(handle);
  }
}

}  // namespace

Oracle::Oracle(Network& network) : simulation_(network.simulation()), states_(network, ledger_) {
  network.on_written = [this](const SocketEnd& writer, const WireFrame& frame) {
    if (Record* record = record_of(frame)) {
      written(*record, writer);
    } else if (frame.tag == Tag::wait) {
      check_race(writer);
    }
  };
  network.on_read = [this](const SocketEnd& reader, const WireFrame& frame) {
    if (Record* record = record_of(frame)) {
      record->arrivals.emplace_back(reader.process(), simulation_.now());
    } else if (frame.is_rpc()) {
      check_rpc_frame(reader, frame);
    }
  };
}

Record* Oracle::record_of(const WireFrame& frame) {
  const MessageId id = frame.tag == Tag::message && !frame.is_rpc() ? frame.tid() : 0;
  return id >= 1 && id <= ledger_.records.size() ? &ledger_.records[id - 1] : nullptr;
}

void Oracle::written(Record& record, const SocketEnd& writer) {
  record.written = true;
  const History& history = record.sender->history;
  if (history.socket == &writer && history.state == ConnectionState::ready &&
      history.since > record.expires_at) {
    simulation_.fail("expiry: m{} was begun on a socket that is younger than its end", record.id);
  }
}

void Oracle::check_rpc_frame(const SocketEnd& reader, const WireFrame& frame) {
  paths_.note("call turned away as busy", frame.says_busy());
  const auto life = std::ranges::find(ledger_.lives, reader.process(), &Life::process);
  if (life != ledger_.lives.end() && !life->has_rpc) {
    simulation_.fail("disturbed: {} has no Rpc, but was sent a message of type {:#x}",
                     reader.name(), frame.type());
  }
}

/// Two messengers that both had the rule backwards would agree with each other, but not with Ceph.
void Oracle::check_race(const SocketEnd& winner) {
  const auto own = std::ranges::find(ledger_.lives, winner.process(), &Life::process);
  const auto other = std::ranges::find(ledger_.lives, winner.peer().process(), &Life::process);
  // On one host, each may go by its IP address or by loopback.
  if (own != ledger_.lives.end() && other != ledger_.lives.end() &&
      !is_host_local(winner.address()) && other->address < own->address) {
    simulation_.fail("race: {} told a lower address to wait", winner.name());
  }
}

Handle* Oracle::find(const ConnectionRef& connection) {
  const auto found = by_connection_.find(connection);
  return found == by_connection_.end() ? nullptr : found->second;
}

Handle& Oracle::add_handle(Life& life, const ConnectionRef& connection, std::optional<NodeId> peer,
                           const Policy& policy) {
  Handle& handle =
      ledger_.handles.emplace_back(Handle{ledger_.handles.size(), &life, connection, peer, policy});
  by_connection_[connection] = &handle;
  handle.history = History::from_first_sight(connection->state(), simulation_.now());
  life.unended.push_back(&handle);
  return handle;
}

MessagePtr Oracle::compose(Handle& sender, const Letter& letter, const Message* request) {
  const MessageId id = ledger_.records.size() + 1;
  const size_t size = letter.front_bytes + letter.middle_bytes + letter.data_bytes;
  Record& record =
      ledger_.records.emplace_back(Record{id, &sender, letter, test::pattern(size, id)});
  if (letter.expires_after) {
    record.expires_at = simulation_.now() + *letter.expires_after;
  }
  record.tied = request != nullptr;
  record.session = record.tied ? request->session() : sender.connection.lock()->session();
  if (record.tied) {
    record.tied_to = sender.peer ? ledger_.records.at(request->tid - 1).sender : nullptr;
  }

  MessagePtr message = make_message(type_of(letter));
  message->tid = id;
  message->priority = letter.priority;
  message->version = static_cast<uint16_t>(id);
  BufferList bytes = Buffer::copy_of(record.bytes.bytes());
  message->front = bytes.take_front(letter.front_bytes);
  message->middle = bytes.take_front(letter.middle_bytes);
  message->data = std::move(bytes);
  return message;
}

void Oracle::submitted(MessageId id, const Error& refusal) {
  Record& record = ledger_.records.at(id - 1);
  Handle& sender = *record.sender;
  if (simulation_.tracing()) {
    simulation_.trace("{} sends m{}: {} bytes, priority {}{}{} {}", sender.name(), id,
                      record.bytes.size(), record.letter.priority,
                      record.letter.fast ? ", fast" : "", record.tied ? ", tied" : "",
                      refusal.message());
  }
  record.refused = static_cast<bool>(refusal);
  if (!refusal) {
    record.group = &groups_[{sender.number, record.letter.priority, record.letter.fast}];
    record.place = record.group->sent.size();
    record.group->sent.push_back(&record);
  } else if (refusal.code() == Errc::queue_full) {
    sender.owed_room = true;
  } else if (sender.open()) {
    simulation_.fail("refusal: {} is open, but refused m{}: {}", sender.name(), id,
                     refusal.message());
  }
}

Task Oracle::withdrawing(const Handle& sender, uint64_t tag) {
  std::vector<Record*> withdrawn;
  for (Record& record : ledger_.records) {
    if (record.sender == &sender && record.letter.tag == tag && !record.refused &&
        !record.outcome) {
      simulation_.trace("{} withdraws m{}", sender.name(), record.id);
      withdrawn.emplace_back(&record)->withdrawn = true;
    }
  }
  return [this, withdrawn] {
    for (Record* record : withdrawn) {
      record->expires_at = std::min(record->expires_at, simulation_.now());
    }
  };
}

void Oracle::unsent(Handle& sender, uint64_t tag) {
  if (std::exchange(sender.owed_tag, 0) != tag) {
    simulation_.fail("outcome: {} reported tag {} as unsent without cause", sender.name(), tag);
  }
}

void Oracle::outcome(MessageId id, Outcome outcome) {
  Record& record = ledger_.records.at(id - 1);
  const Handle& sender = *record.sender;
  called_back(sender, simulation_.tracing() ? fmt::format("m{} is {}", id, to_string(outcome))
                                            : "an outcome");
  if (record.refused || record.outcome) {
    simulation_.fail("outcome: m{} got one too many", id);
  }
  record.outcome = outcome;
  const ConnectionRef connection = sender.connection.lock();
  record.session_had_ended = !connection || connection->session() != record.session;

  if (outcome == (sender.policy.lossy ? Outcome::acknowledged : Outcome::sent)) {
    simulation_.fail("outcome: m{} is {}, against its policy", id, to_string(outcome));
  } else if (outcome == Outcome::acknowledged && record.arrivals.empty()) {
    simulation_.fail("lost: m{} is acknowledged, but never reached its peer", id);
  } else if (outcome == Outcome::sent && !record.written) {
    simulation_.fail("outcome: m{} is sent, but no socket took all of it", id);
  }
  if (outcome == Outcome::acknowledged) {
    record.sender->history.acknowledged_at = simulation_.now();
  } else if (outcome != Outcome::sent) {
    record.sender->history.discarded_at = simulation_.now();
    record.given_up = record.is_unwanted(simulation_.now());
  }
  if (outcome == Outcome::not_sent &&
      std::exchange(record.sender->owed_tag, record.letter.tag) != 0) {
    simulation_.fail("outcome: {} did not report a tag as unsent", sender.name());
  }
  if (record.given_up && sender.open() && !record.session_had_ended) {
    paths_.note(outcome == Outcome::unknown ? Path("message given up before its replay")
                : record.withdrawn          ? Path("message withdrawn unsent")
                                            : Path("message expired unsent"));
  }
}

void Oracle::dispatched(Handle& receiver, const Message& message, bool fast) {
  called_back(receiver,
              simulation_.tracing() ? fmt::format("dispatches m{}", message.tid) : "a message");
  if (receiver.closed_for_dispatch || receiver.reset) {
    simulation_.fail("late: {} dispatched m{} after its end was reported", receiver.name(),
                     message.tid);
  }
  if (fast ? receiver.paused_fast : receiver.paused_queued) {
    simulation_.fail("pause: {} dispatched m{} while paused", receiver.name(), message.tid);
  }
  if (!receiver.peer) {
    return;
  }
  if (message.tid < 1 || message.tid > ledger_.records.size() ||
      ledger_.records[message.tid - 1].refused) {
    simulation_.fail("invented: {} dispatched m{}, which nobody sent", receiver.name(),
                     message.tid);
    return;
  }
  Record& record = ledger_.records[message.tid - 1];
  if (fast != record.letter.fast) {
    simulation_.fail("path: m{} took the wrong dispatch path", record.id);
  }
  check_contents(record, receiver, message);
  check_order(record, receiver);
  check_session(record, receiver, message);
  record.receiver = &receiver;
}

void Oracle::check_contents(const Record& record, const Handle& receiver, const Message& message) {
  const Letter& letter = record.letter;
  if (record.sender->peer != receiver.life->node || receiver.peer != record.sender->life->node) {
    simulation_.fail("misdelivered: m{} came out of {}", record.id, receiver.name());
  }
  BufferList bytes = record.bytes;
  if (message.type != type_of(letter) || message.priority != letter.priority ||
      message.version != static_cast<uint16_t>(record.id) ||
      message.front != bytes.take_front(letter.front_bytes) ||
      message.middle != bytes.take_front(letter.middle_bytes) || message.data != bytes) {
    simulation_.fail("corrupt: m{} differs from what was sent", record.id);
  }
}

void Oracle::check_order(const Record& record, const Handle& receiver) {
  const Policy& policy = record.sender->policy;
  // The next life of a lossless peer joins a group wherever the last one left it.
  const size_t first = policy.lossy ? 0 : record.place;
  size_t& next = record.group->next_at_receiver.try_emplace(&receiver, first).first->second;
  if (record.place < next) {
    simulation_.fail("duplicate: {} dispatched m{} again, or behind a later one", receiver.name(),
                     record.id);
  } else if (record.receiver != nullptr && (policy.lossy || policy.resetcheck)) {
    simulation_.fail("duplicate: m{} reached a second life of its peer, {}", record.id,
                     receiver.name());
  }
  for (; next < record.place; ++next) {
    const Record& skipped = *record.group->sent[next];
    if ((skipped.tied_to == nullptr || skipped.tied_to == &receiver) &&
        !skipped.is_unwanted(simulation_.now())) {
      simulation_.fail("lost: {} dispatched m{} without m{} before it", receiver.name(), record.id,
                       skipped.id);
    }
  }
  next = record.place + 1;
}

void Oracle::check_session(const Record& record, Handle& receiver, const Message& message) {
  Handle* sender = record.sender;
  if (record.tied_to != nullptr && record.tied_to != &receiver) {
    simulation_.fail("session: the reply m{} was for {}, but reached {}", record.id,
                     record.tied_to->name(), receiver.name());
  }
  add_once(receiver.partners, sender);
  add_once(sender->partners, &receiver);

  receiver.session_of_sender.try_emplace(sender, message.session());
  for (const auto& [other, session] : receiver.session_of_sender) {
    if ((other == sender) != (session == message.session())) {
      simulation_.fail("session: at {}, the session of m{} does not follow its sender's life",
                       receiver.name(), record.id);
    }
  }

  auto& senders = receiver.queued_senders;
  if (static_cast<size_t>(std::ranges::find(senders, sender) - senders.begin()) <
      receiver.ended_senders) {
    simulation_.fail("restart: {} dispatched m{} after reporting that its sender had gone",
                     receiver.name(), record.id);
  }
  if (!record.letter.fast) {
    add_once(senders, sender);
    if (senders.size() > receiver.ended_senders + 1) {
      simulation_.fail("restart: {} dispatched m{} from a new life before reporting the restart",
                       receiver.name(), record.id);
    }
  }
}

void Oracle::called_back(const Handle& handle, std::string_view what) {
  if (simulation_.tracing()) {
    simulation_.trace("{}: {}", handle.name(), what);
  }
  if (handle.life->stopped) {
    simulation_.fail("late: {} had a callback after its messenger stopped: {}", handle.name(),
                     what);
  }
}

void Oracle::close_done(Handle& handle) {
  if (simulation_.tracing()) {
    simulation_.trace("{}: its close is done", handle.name());
  }
  if (handle.closes_pending-- == 0) {
    simulation_.fail("close: a completion of {} ran twice", handle.name());
  }
  handle.closed_for_dispatch = true;
  if (handle.peer) {
    handle.life->dropped_at[*handle.peer] = simulation_.now();
  }
}

size_t Oracle::sessions_forgotten(NodeId by, NodeId about) const {
  return std::ranges::count_if(ledger_.handles, [&](const Handle& handle) {
    return handle.life->node == by && handle.peer == about && !handle.alive();
  });
}

void Oracle::reset(Handle& handle, const Error& reason) {
  called_back(handle, "reset: " + reason.message());
  if (std::exchange(handle.reset, true) || handle.closed_for_dispatch || !reason) {
    simulation_.fail("reset: {} reported a second end, or one without a reason", handle.name());
  }
  if (const Error judged = handle.connection.lock()->last_error();
      reason.code() != judged.code() || reason.message() != judged.message()) {
    simulation_.fail("reset: {} reported another reason than its last error: {}", handle.name(),
                     judged.message());
  }
}

void Oracle::remote_reset(Handle& handle) {
  called_back(handle, "remote reset");
  ++handle.restarts;
  handle.restart_reported_after = ledger_.records.size();
  handle.ended_senders = handle.queued_senders.size();
  if (!handle.peer) {
    return;
  }

  const auto still_held = [](const Handle* sender) { return sender->alive(); };
  if (handle.policy.lossy || std::ranges::any_of(handle.queued_senders, still_held) ||
      handle.restarts > sessions_forgotten(*handle.peer, handle.life->node)) {
    simulation_.fail("false restart: {} reported one that did not happen", handle.name());
  }
}

}  // namespace msgr::sim
