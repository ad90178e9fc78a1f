#include "msg/async/protocol/OutgoingQueue.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace msgr::protocol {
namespace {

using Tids = std::vector<uint64_t>;

TimePoint at_tick(uint64_t tick) { return TimePoint(Duration(tick)); }

Tids sorted_tids(MessageQueue messages) {
  Tids tids;
  while (!messages.empty()) {
    tids.push_back(messages.pop_front()->tid);
  }
  std::ranges::sort(tids);
  return tids;
}

/// Does each thing to an OutgoingQueue and to a plain list, and compares their answers.
class QueueAndModel {
 public:
  bool push(uint16_t priority, uint64_t tag, TimePoint expiry, bool tied = false) {
    MessagePtr message = make_message(1);
    message->tid = ++last_tid_;
    message->priority = priority;
    notes(*message).tag = tag;
    notes(*message).expires_at = expiry;
    notes(*message).session = tied ? 1 : 0;
    items_.push_back({last_tid_, priority, tag, expiry, tied});
    return queue.push(std::move(message));
  }

  void begin_next() {
    // Replays by seq, then the others by priority and age.
    const auto next = std::ranges::min_element(items_, {}, [](const Item& item) {
      return std::tuple(item.begun, item.seq == 0, item.seq, -item.priority, item.tid);
    });
    ASSERT_EQ(queue.has_unsent(), next != items_.end() && !next->begun);
    if (queue.has_unsent()) {
      next->begun = true;
      next->seq = next->seq != 0 ? next->seq : ++last_seq_;
      Message& message = queue.begin_next();
      notes(message).end_offset = next->seq;
      EXPECT_EQ(message.tid, next->tid);
      EXPECT_EQ(notes(message).seq, next->seq);
    }
  }

  void write_all() {
    queue.on_written(UINT64_MAX, false);
    for (Item& item : items_) {
      item.written |= item.begun;
    }
  }

  void acknowledge(uint64_t behind) {
    // As a peer would, it acknowledges only what some socket has taken.
    uint64_t seq = last_seq_ - std::min(behind, last_seq_);
    for (const Item& item : items_) {
      if (item.seq != 0 && !item.written) {
        seq = std::min(seq, item.seq - 1);
      }
    }
    expect(queue.on_ack(seq), [seq](const Item& item) { return item.seq != 0 && item.seq <= seq; });
  }

  void lose_socket() {
    queue.requeue();
    for (Item& item : items_) {
      item.begun = false;
    }
  }

  void expire(TimePoint now) {
    expect(queue.take_expired(now),
           [now](const Item& item) { return !item.begun && item.expiry <= now; });
    EXPECT_GT(queue.next_expiry(), now) << "the timer would spin";
  }

  void withdraw(uint64_t tag) {
    expect(queue.withdraw(tag), [tag](const Item& item) { return !item.begun && item.tag == tag; });
    for (Item& item : items_) {
      item.expiry = item.tag == tag ? TimePoint::min() : item.expiry;
    }
  }

  void restart(bool all) {
    lose_socket();
    expect(all ? queue.take_all() : queue.take_tied(),
           [all](const Item& item) { return all || item.tied; });
    last_seq_ = all ? 0 : last_seq_;
  }

  void check() const {
    EXPECT_EQ(queue.empty(), items_.empty());
    EXPECT_TRUE(std::ranges::all_of(items_, [this](const Item& item) {
      return item.begun || queue.next_expiry() <= item.expiry;
    }));
  }

  OutgoingQueue queue;

 private:
  struct Item {
    uint64_t tid;
    uint16_t priority;
    uint64_t tag;
    TimePoint expiry;
    bool tied;
    uint64_t seq = 0;
    bool begun = false;  // On the present socket.
    bool written = false;
  };

  void expect(MessageQueue taken, const std::function<bool(const Item&)>& chosen) {
    Tids expected;
    for (const Item& item : items_) {
      if (chosen(item)) {
        expected.push_back(item.tid);
      }
    }
    std::erase_if(items_, chosen);
    EXPECT_EQ(sorted_tids(std::move(taken)), expected);
  }

  std::vector<Item> items_;
  uint64_t last_tid_ = 0;
  uint64_t last_seq_ = 0;
};

TEST(OutgoingQueue, AgreesWithAPlainListWhetherShortOrLong) {
  for (uint64_t seed = 1; seed <= 24 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto below = [&](uint64_t limit) { return random() % limit; };
    const uint64_t burst = seed % 4 == 0 ? 5 : 100;
    QueueAndModel both;
    for (uint64_t now = 1; now <= 80 && !HasFailure(); ++now) {
      const uint64_t action = below(20);
      const uint64_t count = below(burst);
      if (action < 4) {
        for (uint64_t i = 0; i < count; ++i) {
          both.push(static_cast<uint16_t>(below(8) == 0 ? below(9) : 4), below(12),
                    below(3) == 0 ? TimePoint::max() : at_tick(now + below(40)), below(9) == 0);
        }
      } else if (action < 7) {
        for (uint64_t i = 0; i < count; ++i) {
          both.begin_next();
        }
      } else if (action < 9) {
        both.write_all();
      } else if (action < 11) {
        both.write_all();
        both.acknowledge(count);
      } else if (action < 14) {
        both.expire(at_tick(now));
      } else if (action < 18) {
        both.withdraw(1 + below(11));
      } else {
        below(8) == 0 ? both.restart(below(2) == 0) : both.lose_socket();
      }
      both.check();
    }
  }
}

TEST(OutgoingQueue, RisingExpiriesSetTheTimerOnce) {
  QueueAndModel both;
  EXPECT_FALSE(both.push(1, 1, TimePoint::max()));
  EXPECT_TRUE(both.push(1, 2, at_tick(10)));
  both.begin_next();
  both.begin_next();
  EXPECT_FALSE(both.push(1, 3, at_tick(11)));
  both.expire(at_tick(10));
  EXPECT_EQ(both.queue.next_expiry(), at_tick(11));
}

TEST(OutgoingQueue, ABacklogIsNotSearchedForEachMessageThatIsGivenUp) {
  OutgoingQueue queue;
  const auto push = [&queue](uint64_t tag, TimePoint expiry) -> detail::Bookkeeping& {
    MessagePtr message = make_message(1);
    detail::Bookkeeping& noted = notes(*message);
    noted.tag = tag;
    noted.expires_at = expiry;
    queue.push(std::move(message));
    return noted;
  };
  for (uint64_t i = 1; i <= 1000; ++i) {
    push(i, at_tick(i));
  }
  detail::Bookkeeping& bait = push(0, TimePoint::max());
  const detail::Bookkeeping& begun = notes(queue.begin_next());
  for (int i = 1; i < 100; ++i) {
    queue.begin_next();
  }
  EXPECT_EQ(queue.withdraw(500).size(), 1U);

  // Only a further search would notice these changes, or reach the begun message.
  bait.tag = 600;
  bait.expires_at = at_tick(1);
  EXPECT_EQ(queue.withdraw(600).size(), 1U);
  EXPECT_EQ(queue.take_expired(at_tick(101)).size(), 1U);
  EXPECT_TRUE(queue.withdraw(1).empty());
  EXPECT_EQ(begun.expires_at, at_tick(1));
  queue.requeue();
  EXPECT_EQ(queue.take_expired(at_tick(0)).size(), 1U);
}

}  // namespace
}  // namespace msgr::protocol
