#pragma once

#include <atomic>

#include "msg/internal/MessageQueue.h"

namespace msgr {

/// How other threads hand messages and tasks to a connection's worker, with no lock.
class Mailbox {
 public:
  enum class Pushed {
    first,    ///< It was empty, so the pusher must wake the owner.
    behind,   ///< A wake-up is on its way already.
    refused,  ///< It is closed, and the pusher still owns the item.
  };

  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() { close(); }

  /// Any thread.
  Pushed push(detail::Bookkeeping& item) {
    detail::Bookkeeping* newest = newest_.load(std::memory_order_relaxed);
    do {
      if (newest == &closed_) {
        return Pushed::refused;
      }
      item.next = newest;
    } while (!newest_.compare_exchange_weak(newest, &item));
    return newest == nullptr ? Pushed::first : Pushed::behind;
  }

  // For the owner.

  bool open_and_empty() const { return newest_.load(std::memory_order_acquire) == nullptr; }
  /// Oldest first.
  MessageQueue take() { return replace_with(nullptr); }
  /// Refuses all pushes from now on, and returns what came before.
  MessageQueue close() { return replace_with(&closed_); }

 private:
  MessageQueue replace_with(detail::Bookkeeping* replacement) {
    MessageQueue items;
    if (newest_.load() != &closed_) {
      for (detail::Bookkeeping* item = newest_.exchange(replacement); item != nullptr;) {
        items.adopt_front(*std::exchange(item, item->next));
      }
    }
    return items;
  }

  std::atomic<detail::Bookkeeping*> newest_ = nullptr;
  detail::Bookkeeping closed_;  // Only its address is used.
};

}  // namespace msgr
