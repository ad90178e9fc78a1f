#include "msg/async/rdma/bulk/BulkQueuePair.h"

#include <fmt/core.h>

#include <algorithm>

namespace msgr::rdma {
namespace {

constexpr size_t kMaxBulkQueuePairs = 1024;
constexpr size_t kFewBulkQueuePairs = 16;
constexpr Duration kCmReplyInterval = std::chrono::milliseconds(100);

/// Their reserves take at most a quarter of the memory for bulk data.
size_t most_bulk_queue_pairs(const DeviceContext& context) {
  return std::min<size_t>(context.bulk_bytes() / 4 / BulkQueuePair::kReserveBytes,
                          kMaxBulkQueuePairs);
}

}  // namespace

bool has_many_bulk_queue_pairs(const DeviceContext& context) {
  return context.stack().bulk_queue_pairs >
         std::min(kFewBulkQueuePairs, most_bulk_queue_pairs(context) / 2);
}

// Opening

BulkQueuePair::BulkQueuePair(const BulkParent& parent)
    : parent_(parent),
      context_(*parent.context),
      on_send_failed_(context_.worker().make_deferred([this] { wake_parent(); })),
      timer_(context_.worker().make_timer([this] { on_timer(); })),
      pair_(context_, parent_.route),
      sends_(context_, pair_, *on_send_failed_) {}

Result<BulkQueuePairPtr> BulkQueuePair::create(const BulkParent& parent, QueuePair::Use use) {
  auto pair = std::make_shared<BulkQueuePair>(parent);
  if (Error error = pair->start(use)) {
    pair->destroy(false);
    return error;
  }
  parent.context->add(pair->pair_.number(), pair);
  return BulkQueuePairPtr(pair.get());
}

Error BulkQueuePair::start(QueuePair::Use use) {
  if (++context_.stack().bulk_queue_pairs > most_bulk_queue_pairs(context_)) {
    return {Errc::over_limit, "there are as many bulk queue pairs as the pinned memory allows"};
  }
  if (context_.has_failed()) {
    return {Errc::device_failed, context_.device().name() + " has failed"};
  }
  std::optional<Pinned> reserve = context_.allocate_pinned(kReserveBytes);
  if (!reserve) {
    return {Errc::no_resources, "no more memory can be pinned for bulk data"};
  }
  reserve_ = *std::move(reserve);
  if (Error error = pair_.create(use)) {
    return error;
  }
  sending_ = use == QueuePair::Use::bulk_send;
  sends_.start();
  hello_ = pair_.make_hello();
  hello_.flow_label = parent_.flow_label;
  return {};
}

Error BulkQueuePair::connect(const QueuePairHello& peer) {
  const Result<Terms> terms = Terms::agree(hello_, peer, parent_.local, parent_.peer,
                                           context_.settings().filter.names_gid());
  if (!terms) {
    return terms.error();
  }
  if (terms->use_cm) {
    return connect_by_cm(*terms, peer);
  }
  Error error = pair_.connect(*terms, hello_, peer);
  connected_ = !error;
  return error;
}

// The sending end dials, since on iWARP the dialler must be the first to send.
Error BulkQueuePair::connect_by_cm(const Terms& terms, const QueuePairHello& peer) {
  cm_ = std::make_unique<CmConnection>(context_, pair_, terms, [this](const Error& error) {
    if (error) {
      fail(error);
    } else {
      connected_ = true;
      wake_parent();
    }
  });
  if (sending_) {
    return cm_->dial(parent_.local, parent_.peer.with_port(peer.cm_port), peer.cm_cookie);
  }
  return cm_->listen(parent_.local, hello_);
}

// Transfers

bool BulkQueuePair::has_room() const {
  return !error() && (sending_ ? sends_.room() > 0 : posted_.size() < pair_.bulk_depth());
}

void BulkQueuePair::send(Pinned source) {
  sends_.transfer(IBV_WR_SEND, std::move(source), {}, SendQueue::Purpose::transfer);
}

void BulkQueuePair::receive(Pinned target) {
  ibv_sge piece{address_of(target.buffer.data()), static_cast<uint32_t>(target.buffer.size()),
                target.region->lkey};
  ibv_recv_wr request{};  // Its id is even, so it is not taken for a buffer of the pool.
  request.sg_list = &piece;
  request.num_sge = 1;
  posted_.push_back(std::move(target.buffer));
  ibv_recv_wr* refused = nullptr;
  if (const int number = ibv_post_recv(pair_.get(), &request, &refused)) {
    fail(context_.device().error(number, "ibv_post_recv"));
  }
}

void BulkQueuePair::on_completion(const ibv_wc& completion, Slot* /*slot*/) {
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (input_broken_) {
    return;
  }
  if (succeeded && sending_) {
    completed_ += sends_.retire(completion.wr_id) == SendQueue::Purpose::transfer ? 1 : 0;
  } else if (succeeded && reported_ > 0 && completion.byte_len == posted_.front().size()) {
    --reported_;
    posted_.pop_front();
    ++completed_;
  } else {
    input_broken_ = true;
    if (succeeded || (!sending_ && completion.status == IBV_WC_LOC_LEN_ERR)) {
      fail({Errc::protocol_error,
            parent_.peer.to_string() + " sent other bulk data than was asked for"});
    } else if (!error()) {
      failed_status_ = completion.status;
      fail({Errc::connection_lost, ibv_wc_status_str(completion.status)});
    }
  }
  wake_parent();
}

void BulkQueuePair::wake_parent() const {
  if (parent_.wake != nullptr) {
    parent_.wake->schedule();
  }
}

// Closing

void BulkQueuePair::on_event(const DeviceEvent& event) {
  if (event.serial != pair_.serial()) {
    return;
  }
  context_.completions().catch_up();  // A completion may say why.
  fail({event.type == IBV_EVENT_QP_FATAL ? Errc::device_failed : Errc::connection_lost,
        fmt::format("bulk data for {} through {} failed with \"{}\"", parent_.peer.to_string(),
                    parent_.route.name(), ibv_event_type_str(event.type))});
}

void BulkQueuePair::fail(Error error) {
  if (!this->error()) {
    error_ = std::move(error);
  }
  sends_.stop();
  wake_parent();
}

void RetireBulkQueuePair::operator()(BulkQueuePair* pair) const { pair->retire(); }

void BulkQueuePair::retire() {
  parent_.wake = nullptr;
  sends_.stop();
  pair_.stop();
  timer_->set(context_.worker().now());
}

void BulkQueuePair::on_timer() {
  if (cm_ && cm_->awaits_reply()) {
    timer_->set(context_.worker().now() + kCmReplyInterval);
    return;
  }
  const std::shared_ptr<BulkQueuePair> self = shared_from_this();
  destroy(true);
}

void BulkQueuePair::destroy(bool was_added) {
  sends_.mark_broken();
  cm_.reset();
  const bool destroyed = pair_.destroy();
  if (was_added) {
    // Its last completions must not be taken for those of the next queue pair of that number.
    context_.completions().catch_up();
    context_.remove(pair_.number());
  }
  --context_.stack().bulk_queue_pairs;
  if (destroyed) {
    sends_.release_all();
    pair_.release_completion_room();
    return;
  }
  std::vector<Buffer> buffers(posted_.begin(), posted_.end());
  const size_t other_bytes = sends_.abandon(buffers);
  context_.abandon_queue_pair(std::move(buffers), other_bytes);
}

}  // namespace msgr::rdma
