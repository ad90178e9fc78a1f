#include "msg/async/protocol/OutgoingQueue.h"

namespace msgr::protocol {

void OutgoingQueue::push(MessagePtr message) {
  const uint16_t priority = message->priority;
  auto level = by_priority_.begin();
  if (level == by_priority_.end() || (level->first != priority && waiting_ > 0)) {
    level = by_priority_.try_emplace(priority).first;
  } else if (level->first != priority) {
    auto spare = by_priority_.extract(level);
    spare.key() = priority;
    level = by_priority_.insert(std::move(spare)).position;
  }
  level->second.push_back(std::move(message));
  ++waiting_;
}

Message& OutgoingQueue::begin_next() {
  if (!replay_.empty()) {
    return writing_.push_back(replay_.pop_front());
  }
  const auto level = by_priority_.begin();
  Message& message = writing_.push_back(level->second.pop_front());
  if (--waiting_ > 0 && level->second.empty()) {
    by_priority_.erase(level);
  }
  notes(message).seq = ++last_seq_;
  return message;
}

MessageQueue OutgoingQueue::on_written(uint64_t offset, bool lossy) {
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
      acknowledged.push_back(kept->pop_front());
    }
  }
  return acknowledged;
}

void OutgoingQueue::requeue() {
  MessageQueue again;
  again.append(unacked_);
  again.append(writing_);
  again.append(replay_);
  replay_.append(again);
}

MessageQueue OutgoingQueue::take_tied() {
  MessageQueue tied;
  const auto sift = [&tied](MessageQueue& queue) {
    const size_t before = queue.size();
    for (size_t left = before; left > 0; --left) {
      MessagePtr message = queue.pop_front();
      (message->session() != 0 ? tied : queue).push_back(std::move(message));
    }
    return before - queue.size();
  };
  sift(replay_);
  for (auto& [priority, level] : by_priority_) {
    waiting_ -= sift(level);
  }
  std::erase_if(by_priority_, [](const auto& level) { return level.second.empty(); });
  return tied;
}

MessageQueue OutgoingQueue::take_all() {
  requeue();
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

}  // namespace msgr::protocol
