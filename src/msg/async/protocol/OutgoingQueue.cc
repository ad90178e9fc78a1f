#include "msg/async/protocol/OutgoingQueue.h"

#include <algorithm>
#include <new>

namespace msgr::protocol {
namespace {

/// Up to here, looking at every message is cheaper than indexing them.
constexpr size_t kShortQueue = 64;

}  // namespace

MessageQueue& OutgoingQueue::level_for(uint16_t priority) {
  if (by_priority_.empty() || waiting_ > 0) {
    return by_priority_[priority];
  }
  auto spare = by_priority_.extract(by_priority_.begin());
  spare.key() = priority;
  return by_priority_.insert(std::move(spare)).position->second;
}

void OutgoingQueue::erase_first_level() { by_priority_.erase(by_priority_.begin()); }

MessageQueue OutgoingQueue::on_written(uint64_t offset, bool lossy) {
  if (lossy && !writing_.empty() && notes(writing_.back()).end_offset <= offset) {
    return std::move(writing_);
  }
  MessageQueue sent;
  while (!writing_.empty() && notes(writing_.front()).end_offset <= offset) {
    notes((lossy ? sent : unacked_).push_back(writing_.pop_front())).written = true;
  }
  return sent;
}

MessageQueue OutgoingQueue::on_ack(uint64_t seq) {
  MessageQueue acknowledged;
  for (MessageQueue* kept : {&unacked_, &replay_}) {
    while (!kept->empty() && notes(kept->front()).seq <= seq && notes(kept->front()).written) {
      if (kept == &replay_ && index_) [[unlikely]] {
        remove_from_index(replay_.front());
      }
      acknowledged.push_back(kept->pop_front());
    }
  }
  return acknowledged;
}

void OutgoingQueue::requeue() {
  expire_withdrawn();
  MessageQueue again;
  again.append(unacked_);
  again.append(writing_);
  if (again.empty()) {
    return;
  }
  index_.reset();
  for (Message* message = again.first(); message != nullptr;
       message = MessageQueue::after(*message)) {
    next_expiry_ = std::min(next_expiry_, notes(*message).expires_at);
  }
  again.append(replay_);
  replay_.append(again);
}

MessageQueue OutgoingQueue::take_if(auto chosen) {
  index_.reset();
  MessageQueue taken;
  const auto sift = [&](MessageQueue& queue) {
    const size_t before = queue.size();
    for (size_t left = before; left > 0; --left) {
      MessagePtr message = queue.pop_front();
      (chosen(message.get()) ? taken : queue).push_back(std::move(message));
    }
    return before - queue.size();
  };
  sift(replay_);
  for (auto& [priority, level] : by_priority_) {
    waiting_ -= sift(level);
  }
  if (!taken.empty()) {
    std::erase_if(by_priority_, [](const auto& level) { return level.second.empty(); });
  }
  return taken;
}

MessageQueue OutgoingQueue::take_tied() {
  return take_if([](const Message* message) { return message->session() != 0; });
}

MessageQueue OutgoingQueue::take_all() {
  requeue();
  index_.reset();
  next_expiry_ = TimePoint::max();
  MessageQueue all;
  all.append(replay_);
  for (auto& [priority, level] : by_priority_) {
    all.append(level);
  }
  by_priority_.clear();
  waiting_ = 0;
  last_seq_ = 0;
  return all;
}

// Expiry and withdrawal.

bool OutgoingQueue::use_index() {
  if (index_ || unsent() <= kShortQueue) {
    return index_ != nullptr;
  }
  const auto add_all = [this](MessageQueue& queue) {
    Message* previous = nullptr;
    for (Message* message = queue.first(); message != nullptr;
         message = MessageQueue::after(*message)) {
      index_->add(*message, queue, std::exchange(previous, message));
    }
  };
  try {
    index_ = std::make_unique<UnsentIndex>();
    add_all(replay_);
    for (auto& [priority, level] : by_priority_) {
      add_all(level);
    }
  } catch (const std::bad_alloc&) {
    index_.reset();
  }
  return index_ != nullptr;
}

void OutgoingQueue::add_to_index(Message& message, MessageQueue& level) {
  try {
    index_->add(message, level, level.empty() ? nullptr : &level.back());
  } catch (const std::bad_alloc&) {
    index_.reset();
  }
}

/// For a message that is about to leave the front of its queue.
void OutgoingQueue::remove_from_index(Message& message) {
  unsent() == 1 ? index_.reset() : index_->forget(message);
}

MessageQueue OutgoingQueue::take_indexed(auto find) {
  MessageQueue taken;
  while (Message* found = find(*index_)) {
    auto [message, queue] = index_->take(*found);
    if (&queue != &replay_ && --waiting_ > 0 && queue.empty()) {
      by_priority_.erase(message->priority);
    }
    taken.push_back(std::move(message));
  }
  next_expiry_ = index_->next_expiry();
  if (!has_unsent()) {
    index_.reset();
  }
  return taken;
}

MessageQueue OutgoingQueue::take_expired(TimePoint now) {
  if (now < next_expiry_) {
    return {};
  }
  if (use_index()) {
    return take_indexed([now](const UnsentIndex& index) { return index.find_expired(now); });
  }
  next_expiry_ = TimePoint::max();
  return take_if([this, now](Message* message) {
    const TimePoint expiry = notes(*message).expires_at;
    if (expiry > now) {
      next_expiry_ = std::min(next_expiry_, expiry);
    }
    return expiry <= now;
  });
}

MessageQueue OutgoingQueue::withdraw(uint64_t tag) {
  if (const size_t begun = unacked_.size() + writing_.size(); begun > 0) {
    withdrawn_[tag] = last_seq_;
    if (withdrawn_.size() > begun / 4) {
      expire_withdrawn();
    }
  }
  if (use_index()) {
    return take_indexed([tag](const UnsentIndex& index) { return index.find_tagged(tag); });
  }
  return take_if([tag](Message* message) { return notes(*message).tag == tag; });
}

void OutgoingQueue::expire_withdrawn() {
  if (withdrawn_.empty()) {
    return;
  }
  for (MessageQueue* begun : {&unacked_, &writing_}) {
    for (Message* message = begun->first(); message != nullptr;
         message = MessageQueue::after(*message)) {
      detail::Bookkeeping& noted = notes(*message);
      if (const auto found = withdrawn_.find(noted.tag);
          found != withdrawn_.end() && noted.seq <= found->second) {
        noted.expires_at = TimePoint::min();
      }
    }
  }
  withdrawn_.clear();
}

}  // namespace msgr::protocol
