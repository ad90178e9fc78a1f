#include "msg/async/protocol/UnsentIndex.h"

namespace msgr::protocol {
namespace {

bool is_tagged(Message& message) { return notes(message).tag != 0; }
bool expires(Message& message) { return notes(message).expires_at != TimePoint::max(); }

}  // namespace

void UnsentIndex::add(Message& message, MessageQueue& queue, Message* previous) {
  if (!is_tagged(message) && !expires(message)) {
    return;
  }
  Entry& entry = entries_[&message];
  entry.message = &message;
  entry.queue = &queue;
  entry.previous = previous;
  // Tags and expiries mostly rise, and then the hint saves the search.
  if (is_tagged(message)) {
    by_tag_.insert(by_tag_.end(), entry);
  }
  if (expires(message)) {
    by_expiry_.insert(by_expiry_.end(), entry);
  }
}

void UnsentIndex::forget(Message& message) {
  if (is_tagged(message) || expires(message)) {
    entries_.erase(&message);
  }
}

Message* UnsentIndex::find_tagged(uint64_t tag) const {
  const auto found = by_tag_.lower_bound(tag);
  return found != by_tag_.end() && TagOf()(*found) == tag ? found->message : nullptr;
}

Message* UnsentIndex::find_expired(TimePoint now) const {
  return !by_expiry_.empty() && next_expiry() <= now ? by_expiry_.begin()->message : nullptr;
}

TimePoint UnsentIndex::next_expiry() const {
  return by_expiry_.empty() ? TimePoint::max() : ExpiryOf()(*by_expiry_.begin());
}

UnsentIndex::Taken UnsentIndex::take(Message& message) {
  const auto found = entries_.find(&message);
  MessageQueue& queue = *found->second.queue;
  Message* previous = found->second.previous;
  entries_.erase(found);
  if (queue.first() == &message) {
    return {queue.pop_front(), queue};
  }
  if (const auto next = entries_.find(MessageQueue::after(message)); next != entries_.end()) {
    next->second.previous = previous;
  }
  return {queue.pop_after(*previous), queue};
}

}  // namespace msgr::protocol
