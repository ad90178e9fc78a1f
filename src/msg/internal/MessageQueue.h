#pragma once

#include <boost/intrusive/slist.hpp>
#include <boost/intrusive/trivial_value_traits.hpp>

#include "msg/internal/MessageAccess.h"

namespace msgr {

/// A task that keeps its place among messages.
struct QueuedTask : detail::Bookkeeping {
  explicit QueuedTask(Task to_run) : task(std::move(to_run)) { is_task = true; }
  Task task;
};

/// A FIFO that owns messages, and may hold tasks between them. Queuing a message never allocates.
class MessageQueue {
 public:
  MessageQueue() = default;
  MessageQueue(MessageQueue&& other) noexcept { append(other); }
  MessageQueue& operator=(MessageQueue&& other) noexcept {
    items_.swap(other.items_);
    return *this;
  }
  ~MessageQueue() {
    while (!empty()) {
      if (front_is_task()) {
        pop_task();
      } else {
        pop_front();
      }
    }
  }

  bool empty() const { return items_.size() == 0; }  // NOLINT: quicker than the list's empty().
  size_t size() const { return items_.size(); }

  Message& push_back(MessagePtr message) {
    items_.push_back(notes(*message));
    return *message.release();
  }
  void push_task(Task task) { items_.push_back(*new QueuedTask(std::move(task))); }
  /// Takes ownership of a Message or a QueuedTask.
  void adopt_front(detail::Bookkeeping& item) { items_.push_front(item); }
  /// Moves all of `other` to the end.
  void append(MessageQueue& other) {
    if (!other.empty()) {
      items_.splice_after(items_.last(), other.items_);
    }
  }

  bool front_is_task() const { return items_.front().is_task; }
  Message& front() { return MessageAccess::message_of(items_.front()); }
  Message& back() { return MessageAccess::message_of(items_.back()); }
  MessagePtr pop_front() { return MessagePtr(&MessageAccess::message_of(unlink_front())); }
  /// Removes the message that follows `previous`.
  MessagePtr pop_after(Message& previous) {
    Message* message = after(previous);
    items_.erase_after(items_.iterator_to(notes(previous)));
    return MessagePtr(message);
  }
  /// For walking a queue that holds no task. Both give null at its end.
  Message* first() { return empty() ? nullptr : &front(); }
  static Message* after(Message& message) {
    detail::Bookkeeping* next = notes(message).next;
    return next != nullptr ? &MessageAccess::message_of(*next) : nullptr;
  }
  Task pop_task() {
    const std::unique_ptr<QueuedTask> item(&static_cast<QueuedTask&>(unlink_front()));
    return std::move(item->task);
  }

 private:
  // The link is a plain pointer, which keeps Boost out of the installed headers.
  struct NodeTraits {
    using node = detail::Bookkeeping;
    using node_ptr = node*;
    using const_node_ptr = const node*;
    static node_ptr get_next(const_node_ptr item) { return item->next; }
    static void set_next(node_ptr item, node_ptr next) { item->next = next; }
  };
  using Traits = boost::intrusive::trivial_value_traits<NodeTraits, boost::intrusive::normal_link>;

  detail::Bookkeeping& unlink_front() {
    detail::Bookkeeping& item = items_.front();
    items_.pop_front();
    return item;
  }

  boost::intrusive::slist<detail::Bookkeeping, boost::intrusive::value_traits<Traits>,
                          boost::intrusive::cache_last<true>, boost::intrusive::linear<true>>
      items_;
};

}  // namespace msgr
