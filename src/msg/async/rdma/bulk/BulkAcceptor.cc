#include "msg/async/rdma/bulk/BulkAcceptor.h"

namespace msgr::rdma {

bool BulkAcceptor::on_request(Bytes record) {
  const Result<Record> request = decode_whole_record(record);
  if (phase_ != Phase::closed || !request || !std::holds_alternative<QueuePairHello>(*request)) {
    return false;
  }
  request_ = std::get<QueuePairHello>(*request);
  phase_ = Phase::requested;
  said_crowded_ = false;
  return true;
}

Record BulkAcceptor::accept() {
  Result<BulkQueuePairPtr> pair = BulkQueuePair::create(parent_, QueuePair::Use::bulk_receive);
  if (const Error error = pair ? (*pair)->connect(request_) : pair.error()) {
    return Refusal::from(error);
  }
  pair_ = *std::move(pair);
  return pair_->hello();
}

void BulkAcceptor::tick() {
  if (phase_ == Phase::open && !said_crowded_ && has_many_bulk_queue_pairs(*parent_.context)) {
    said_crowded_ = true;
    control_.flow().raise(Header::crowded);
    control_.flow().hurry();
  }
}

bool BulkAcceptor::on_close() {
  const bool was_open = phase_ == Phase::open;
  stop();
  return was_open;
}

}  // namespace msgr::rdma
