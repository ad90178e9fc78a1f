#pragma once

#include <boost/intrusive/set.hpp>
#include <unordered_map>

#include "msg/internal/MessageQueue.h"

namespace msgr::protocol {

/// Finds the messages of a long backlog by tag or by expiry, and takes them out of the middle of
/// their queues. It owns no message, and ignores those that have neither.
class UnsentIndex {
 public:
  /// `message` follows `previous` in `queue`. That is null if it is the first.
  void add(Message& message, MessageQueue& queue, Message* previous);
  /// It has left the front of its queue.
  void forget(Message& message);

  /// These return null if there is none. Of equals, they find the one that was added first.
  Message* find_tagged(uint64_t tag) const;
  Message* find_expired(TimePoint now) const;
  TimePoint next_expiry() const;

  struct Taken {
    MessagePtr message;
    MessageQueue& queue;
  };
  /// Removes a message that was found, from its queue and from the index.
  Taken take(Message& message);

 private:
  using Hook =
      boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  struct Entry {
    Message* message = nullptr;
    MessageQueue* queue = nullptr;
    Message* previous = nullptr;  // Stale once `message` is at the front.
    Hook by_tag;
    Hook by_expiry;
  };
  struct TagOf {
    using type = uint64_t;
    type operator()(const Entry& entry) const { return notes(*entry.message).tag; }
  };
  struct ExpiryOf {
    using type = TimePoint;
    type operator()(const Entry& entry) const { return notes(*entry.message).expires_at; }
  };
  template <Hook Entry::* Member, typename KeyOf>
  using Order =
      boost::intrusive::multiset<Entry, boost::intrusive::member_hook<Entry, Hook, Member>,
                                 boost::intrusive::key_of_value<KeyOf>,
                                 boost::intrusive::constant_time_size<false>>;

  std::unordered_map<const Message*, Entry> entries_;
  Order<&Entry::by_tag, TagOf> by_tag_;
  Order<&Entry::by_expiry, ExpiryOf> by_expiry_;
};

}  // namespace msgr::protocol
