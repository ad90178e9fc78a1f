#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set.hpp>
#include <boost/intrusive/unordered_set.hpp>

#include "msg/rpc/Channel.h"

namespace msgr::detail {

/// A call from its start until its completion.
struct PendingCall {
  using Unlinks = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

  CallId id = 0;
  MessageHeader header;
  std::vector<std::byte> body;  // It and `data` are kept to be sent again.
  BufferList data;
  TimePoint deadline;
  std::unique_ptr<ReplyHandler> handler;
  bool idempotent = false;
  bool fail_if_refused = false;
  unsigned attempts_left = 0;

  SessionId sent_in = 0;         // Not 0 while its request is out. See CallTable::set_sent_in().
  SessionId turned_away_in = 0;  // That callee keeps its place until it hears of it again.
  bool may_have_run = false;     // In an earlier attempt.
  bool resets_clock = false;     // See wire::RequestHead.
  bool came_late = false;        // The connection was ending when it began.
  Errc ending = Errc::ok;        // It has been given up, and awaits the fate of its request.

  // For CallTable.
  boost::intrusive::unordered_set_member_hook<> by_id;
  boost::intrusive::list_member_hook<Unlinks> unsorted;
  boost::intrusive::set_member_hook<Unlinks> by_deadline;
  boost::intrusive::set_member_hook<Unlinks> in_line;
};

/// Owns a channel's calls, and finds them by id, by deadline, and in the order in which those that
/// wait are to be sent. A call that is answered before first_deadline() is asked costs constant
/// time, and usually no allocation.
class CallTable {
 public:
  CallTable() = default;
  CallTable(const CallTable&) = delete;
  CallTable& operator=(const CallTable&) = delete;
  ~CallTable();

  bool empty() const { return by_id_.empty(); }
  /// The caller sets the request, the handler and the options.
  PendingCall& add(CallId id, TimePoint deadline);
  PendingCall* find(CallId id);
  /// First end its wait, and take its handler and its data.
  void erase(PendingCall& call);
  /// In the order of their ids.
  std::vector<PendingCall*> all();
  /// Frees the memory that a burst has left. Needs empty().
  void trim();

  void set_sent_in(PendingCall& call, SessionId session) {
    requests_out_ += static_cast<size_t>(session != 0) - static_cast<size_t>(call.sent_in != 0);
    call.sent_in = session;
  }
  size_t requests_out() const { return requests_out_; }

  /// Null if there is none.
  PendingCall* first_deadline();
  static void drop_deadline(PendingCall& call);

  /// Higher priorities first, and then in the order of their ids. Null if none waits.
  PendingCall* first_waiting() { return waiting_.empty() ? nullptr : &*waiting_.begin(); }
  void wait(PendingCall& call);
  void end_wait(PendingCall& call);
  uint64_t waiting_bytes() const { return waiting_bytes_; }
  static uint64_t bytes_of(const PendingCall& call) {
    return sizeof call + call.body.size() + call.data.size();
  }

 private:
  struct IdOf {
    using type = CallId;
    const CallId& operator()(const PendingCall& call) const { return call.id; }
  };
  struct ExpiresFirst {
    bool operator()(const PendingCall& a, const PendingCall& b) const {
      return a.deadline < b.deadline;
    }
  };
  struct GoesFirst {
    bool operator()(const PendingCall& a, const PendingCall& b) const {
      return std::pair(b.header.priority, a.id) < std::pair(a.header.priority, b.id);
    }
  };

  template <auto Hook>
  using Through = boost::intrusive::member_hook<
      PendingCall, std::remove_reference_t<decltype(std::declval<PendingCall&>().*Hook)>, Hook>;
  using Uncounted = boost::intrusive::constant_time_size<false>;
  template <auto Hook, typename Order>
  using Sorted = boost::intrusive::multiset<PendingCall, Through<Hook>, Uncounted,
                                            boost::intrusive::compare<Order>>;
  using ById = boost::intrusive::unordered_set<
      PendingCall, Through<&PendingCall::by_id>, boost::intrusive::key_of_value<IdOf>,
      boost::intrusive::hash<std::hash<CallId>>, boost::intrusive::power_2_buckets<true>>;

  static constexpr size_t kLeastBuckets = 8;
  void rehash(size_t buckets);

  std::vector<ById::bucket_type> buckets_{kLeastBuckets};
  ById by_id_{ById::bucket_traits(buckets_.data(), buckets_.size())};
  boost::intrusive::list<PendingCall, Through<&PendingCall::unsorted>, Uncounted> unsorted_;
  Sorted<&PendingCall::by_deadline, ExpiresFirst> by_deadline_;
  Sorted<&PendingCall::in_line, GoesFirst> waiting_;
  uint64_t waiting_bytes_ = 0;
  size_t requests_out_ = 0;
  std::vector<std::unique_ptr<PendingCall>> spare_;
};

}  // namespace msgr::detail
