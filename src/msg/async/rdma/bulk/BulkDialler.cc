#include "msg/async/rdma/bulk/BulkDialler.h"

namespace msgr::rdma {
namespace {

constexpr unsigned kRestingTicks = 10;
// Opening costs a round trip and slow commands, so a few may stay open through long pauses.
constexpr unsigned kIdleTicksOfFew = 60;
constexpr unsigned kIdleTicksOfMany = 2;

}  // namespace

BulkQueuePair* BulkDialler::use() {
  if (phase_ == Phase::open) {
    ticks_ = 0;
  } else if (phase_ == Phase::closed) {
    phase_ = Phase::wanted;
    parent_.wake->schedule();
  }
  return pair();
}

bool BulkDialler::on_answer(Bytes record) {
  Result<Record> answer = decode_whole_record(record);
  if (phase_ != Phase::awaiting_answer || !answer) {
    return false;
  }
  answer_ = *std::move(answer);
  phase_ = Phase::answered;
  return true;
}

void BulkDialler::service(bool busy) {
  if (phase_ == Phase::wanted) {
    create();
  } else if (phase_ == Phase::answered) {
    connect();
  }
  if (phase_ == Phase::connecting && pair_->is_connected()) {
    phase_ = Phase::open;
    ticks_ = 0;
    has_failed_ = false;
  }
  if (phase_ != Phase::connecting && (phase_ != Phase::open || busy)) {
    return;
  }
  if (pair_->error()) {
    give_up(pair_->error(), Phase::close_due);
  } else if (phase_ == Phase::connecting &&
             kTickInterval * ticks_ > parent_.context->settings().path_timeout) {
    give_up({Errc::timed_out, "librdmacm did not connect within ms_async_rdma_path_timeout"},
            Phase::close_due);
  } else if (phase_ == Phase::open && has_idled_enough()) {
    pair_.reset();
    phase_ = Phase::close_due;
  }
}

void BulkDialler::create() {
  Result<BulkQueuePairPtr> pair = BulkQueuePair::create(parent_, QueuePair::Use::bulk_send);
  if (pair) {
    pair_ = *std::move(pair);
    phase_ = Phase::request_due;
    peer_is_crowded_ = false;
  } else {
    give_up(pair.error(), Phase::closed);
  }
}

void BulkDialler::connect() {
  ticks_ = 0;
  phase_ = Phase::connecting;
  if (const auto* refusal = std::get_if<Refusal>(&answer_)) {
    give_up({Errc::no_resources, "the peer says: " + printable(refusal->text)}, Phase::closed);
  } else if (const Error error = pair_->connect(std::get<QueuePairHello>(answer_))) {
    give_up(error, Phase::close_due);
  }
}

void BulkDialler::give_up(const Error& reason, Phase next) {
  StackState& stack = parent_.context->stack();
  const bool is_shortage = reason.code() == Errc::over_limit || reason.code() == Errc::no_resources;
  const bool is_known =
      (is_shortage && stack.memory.has_warned()) || stack.warned_of_plain_bulk.exchange(true);
  stack.log.write(is_known ? LogLevel::debug : LogLevel::warning,
                  "bulk data for " + parent_.peer.to_string() +
                      " is being copied, for lack of a bulk queue pair: " + reason.message());
  pair_.reset();
  phase_ = next;
  has_failed_ = true;
  resting_ticks_ = kRestingTicks;
}

void BulkDialler::send_notices() {
  if (phase_ == Phase::request_due &&
      control_.try_send(Header::Kind::bulk_request, encode_record(pair_->hello()).bytes())) {
    phase_ = Phase::awaiting_answer;
  } else if (phase_ == Phase::close_due && control_.try_send(Header::Kind::bulk_close, {})) {
    phase_ = Phase::closed;
    parent_.wake->schedule();  // More bulk data may be waiting.
  }
}

bool BulkDialler::has_idled_enough() const {
  const bool many = peer_is_crowded_ || has_many_bulk_queue_pairs(*parent_.context);
  return ticks_ >= (many ? kIdleTicksOfMany : kIdleTicksOfFew);
}

void BulkDialler::tick(bool busy) {
  resting_ticks_ -= resting_ticks_ > 0 ? 1 : 0;
  ticks_ = busy ? 0 : ticks_ + 1;
  if (phase_ == Phase::connecting || (phase_ == Phase::open && has_idled_enough())) {
    parent_.wake->schedule();
  }
}

void BulkDialler::stop() {
  pair_.reset();
  phase_ = Phase::closed;
}

}  // namespace msgr::rdma
