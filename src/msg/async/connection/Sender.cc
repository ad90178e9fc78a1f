#include "msg/async/connection/Sender.h"

#include <algorithm>

namespace msgr {

void Sender::start_timing(const Message& message) {
  // Even asking the time shows in a quick round trip, so while those last, few are timed.
  constexpr unsigned kLongestGap = 32;
  constexpr std::chrono::microseconds kBusyInterval{100};
  const TimePoint now = status_.now();
  gap_ = now - timed_since_ < kBusyInterval * untimed_ ? std::min(gap_ + 1, kLongestGap) : 0;
  untimed_ = 0;
  timed_ = &message;
  timed_since_ = now;
}

void Sender::end_timing(bool arrived) {
  timed_ = nullptr;
  if (arrived) {
    status_.record(&Latencies::send, status_.now() - timed_since_);
  }
}

void Sender::fill(Link& link, uint64_t ack_seq) {
  uint64_t messages = 0;
  uint64_t bytes = 0;
  while (queue_.has_unsent() && link.has_room()) {
    Message& message = queue_.begin_next();
    const protocol::MessageHead head{.seq = notes(message).seq,
                                     .tid = message.tid,
                                     .type = message.type,
                                     .priority = message.priority,
                                     .version = message.version,
                                     .data_pre_padding = 0,
                                     .data_offset = 0,
                                     .ack_seq = ack_seq,
                                     .flags = protocol::kMessageFlags,
                                     .compat_version = message.compat_version,
                                     .reserved = 0};
    notes(message).end_offset = link.write_frame(protocol::Tag::message, protocol::bytes_of(head),
                                                 {&message.front, &message.middle, &message.data});
    ++messages;
    bytes += message.size();
    if (notes(message).written) {
      status_.count(&Counters::messages_replayed, 1);
    }
  }
  status_.count(&Counters::messages_sent, messages);
  status_.count(&Counters::bytes_sent, bytes);
}

MessagePtr Sender::take_local() {
  notes(queue_.begin_next()).end_offset = 0;
  MessagePtr message = queue_.on_written(0, true).pop_front();
  status_.count(&Counters::messages_sent, 1);
  status_.count(&Counters::bytes_sent, message->size());
  account_.give_back(charge_of(*message));
  if (message.get() == timed_) {
    end_timing(true);
  }
  if (const auto report = std::move(notes(*message).on_outcome)) {
    report(Outcome::acknowledged);
  }
  return message;
}

void Sender::discard(MessagePtr message) {
  MessageQueue one;
  one.push_back(std::move(message));
  settle(std::move(one), Outcome::unknown);
}

bool Sender::settle(MessageQueue messages, Outcome if_written) {
  if (messages.empty()) {
    return false;
  }
  SendAccount::Charge freed;
  while (!messages.empty()) {
    MessagePtr message = messages.pop_front();
    freed += charge_of(*message);
    const Outcome outcome = notes(*message).written ? if_written : Outcome::not_sent;
    if (message.get() == timed_) {
      end_timing(outcome == Outcome::sent || outcome == Outcome::acknowledged);
    }
    if (const auto report = std::move(notes(*message).on_outcome)) {
      // The callback finds the message's room and buffers free.
      message.reset();
      account_.give_back(std::exchange(freed, {}));
      report(outcome);
    }
  }
  account_.give_back(freed);
  owner_.on_messages_settled();
  return true;
}

}  // namespace msgr
