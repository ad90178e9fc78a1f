#include "msg/rpc/CallTable.h"

namespace msgr::detail {

CallTable::~CallTable() { by_id_.clear_and_dispose(std::default_delete<PendingCall>()); }

PendingCall& CallTable::add(CallId id, TimePoint deadline) {
  if (by_id_.size() == buckets_.size()) {
    rehash(2 * buckets_.size());
  }
  if (spare_.empty()) {
    spare_.push_back(std::make_unique<PendingCall>());
  }
  PendingCall& call = *spare_.back().release();
  spare_.pop_back();
  call.id = id;
  call.deadline = deadline;
  call.turned_away_in = 0;
  call.may_have_run = call.resets_clock = call.came_late = false;
  call.ending = Errc::ok;
  by_id_.insert(call);
  unsorted_.push_back(call);
  return call;
}

PendingCall* CallTable::find(CallId id) {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : &*found;
}

void CallTable::erase(PendingCall& call) {
  constexpr size_t kMostSpares = 256;
  constexpr size_t kLargestSpareBody = 256;
  set_sent_in(call, 0);
  drop_deadline(call);
  by_id_.erase(by_id_.iterator_to(call));
  std::unique_ptr<PendingCall> owned(&call);
  if (spare_.size() < kMostSpares && call.body.capacity() <= kLargestSpareBody) {
    spare_.push_back(std::move(owned));
  }
}

std::vector<PendingCall*> CallTable::all() {
  std::vector<PendingCall*> calls;
  calls.reserve(by_id_.size());
  for (PendingCall& call : by_id_) {
    calls.push_back(&call);
  }
  std::ranges::sort(calls, {}, &PendingCall::id);
  return calls;
}

void CallTable::trim() {
  spare_.clear();
  if (buckets_.size() > kLeastBuckets) {
    rehash(kLeastBuckets);
  }
}

[[gnu::noinline]] void CallTable::rehash(size_t buckets) {
  std::vector<ById::bucket_type> fresh(buckets);
  by_id_.rehash(ById::bucket_traits(fresh.data(), fresh.size()));
  buckets_.swap(fresh);
}

PendingCall* CallTable::first_deadline() {
  unsorted_.clear_and_dispose(
      [this](PendingCall* call) { by_deadline_.insert(by_deadline_.end(), *call); });
  return by_deadline_.empty() ? nullptr : &*by_deadline_.begin();
}

void CallTable::drop_deadline(PendingCall& call) {
  call.unsorted.unlink();
  if (call.by_deadline.is_linked()) {
    call.by_deadline.unlink();
  }
}

void CallTable::wait(PendingCall& call) {
  if (!call.in_line.is_linked()) {
    waiting_.insert(waiting_.end(), call);
    waiting_bytes_ += bytes_of(call);
  }
}

void CallTable::end_wait(PendingCall& call) {
  if (call.in_line.is_linked()) {
    call.in_line.unlink();
    waiting_bytes_ -= bytes_of(call);
  }
}

}  // namespace msgr::detail
