#include "msg/async/connection/Sender.h"

namespace msgr {
namespace {

protocol::MessageHead head_of(Message& message, uint64_t ack_seq) {
  return {.seq = notes(message).seq,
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
}

protocol::Sections sections_of(const Message& message) {
  return {&message.front, &message.middle, &message.data};
}

}  // namespace

void Sender::start_timing(const Message& message) {
  timed_ = &message;
  timed_since_ = status_.now();
  status_.slot().send_sampler.timing(timed_since_);
}

[[gnu::noinline]] void Sender::end_timing(bool arrived) {
  timed_ = nullptr;
  if (arrived) {
    status_.record(&Latencies::send, status_.now() - timed_since_);
  }
}

[[gnu::flatten]] void Sender::fill(Link& link, uint64_t ack_seq) {
  uint64_t messages = 0;
  uint64_t bytes = 0;
  while (queue_.has_unsent() && link.has_room()) {
    Message& message = queue_.begin_next();
    status_.log_message(notes(message).written ? "sending again" : "sending", message);
    ++messages;
    bytes += message.size();
    notes(message).end_offset =
        link.writer().can_pack(message.size())
            ? link.writer().write_packed(head_of(message, ack_seq), sections_of(message))
            : link.write_frame(protocol::Tag::message, bytes_of(head_of(message, ack_seq)),
                               sections_of(message));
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
  settle_discarded(std::move(one));
}

bool Sender::drop(MessageQueue messages) {
  const bool any = !messages.empty();
  dropped_.append(messages);
  return any;
}

bool Sender::discard_with_dropped(MessageQueue messages) {
  const bool any = drop(std::move(messages));
  report_dropped();
  return any;
}

/// For messages that have gone to the peer.
[[gnu::flatten]] void Sender::settle(MessageQueue messages, Outcome outcome) {
  if (messages.empty()) {
    return;
  }
  SendAccount::Charge freed;
  while (!messages.empty()) {
    MessagePtr message = messages.pop_front();
    freed += charge_of(*message);
    if (message.get() == timed_) {
      end_timing(true);
    }
    if (const auto report = std::move(notes(*message).on_outcome)) {
      // The callback finds the message's room and buffers free.
      message.reset();
      account_.give_back(std::exchange(freed, {}));
      report(outcome);
    }
  }
  account_.give_back(freed);
  owner_.on_messages_settled(true);
}

void Sender::settle_discarded(MessageQueue messages) {
  if (messages.empty()) {
    return;
  }
  while (!messages.empty()) {
    MessagePtr message = messages.pop_front();
    if (message.get() == timed_) {
      end_timing(false);
    }
    const SendAccount::Charge freed = charge_of(*message);
    const auto report = std::move(notes(*message).on_outcome);
    const bool written = notes(*message).written;
    const uint64_t tag = notes(*message).tag;
    message.reset();
    account_.give_back(freed);
    if (report) {
      report(written ? Outcome::unknown : Outcome::not_sent);
    }
    if (tag != 0 && !written) {
      owner_.on_unsent(tag);
    }
  }
  owner_.on_messages_settled(false);
}

}  // namespace msgr
