#include "msg/async/protocol/OutgoingQueue.h"

namespace msgr::protocol {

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
