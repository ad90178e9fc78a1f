#include "msg/async/rdma/bulk/BulkSender.h"

#include <array>

#include "msg/Encoding.h"

namespace msgr::rdma {
namespace {

constexpr size_t kMaxBodyBytes = 4096;
// The least window. Smaller messages get less, since an urgent one may be among them.
constexpr size_t kLeastWindowBytes = size_t{256} << 10U;
constexpr size_t kLeastSectionWindowBytes = size_t{2} << 20U;
/// The peer confirms whole steps, so several must fit to keep the window moving.
constexpr size_t kStepsPerWindow = 4;

static_assert(StepPlanner::kMaxStagedBytes <= BulkQueuePair::kReserveBytes);

}  // namespace

BulkSender::BulkSender(const BulkParent& parent, ControlChannel& control, size_t payload_bytes)
    : context_(*parent.context),
      control_(control),
      body_bytes_(std::min(payload_bytes, kMaxBodyBytes)),
      dialler_(parent, control),
      planner_({.threshold_bytes = context_.settings().pull_bytes,
                .body_bytes = body_bytes_,
                .piece_bytes = std::min<size_t>(kMaxPieceBytes, parent.route.max_message_bytes)},
               [this](const Buffer& buffer) { return context_.pin(buffer); }),
      window_(context_.settings().window_bytes) {}

// Announcing

size_t BulkSender::window_bytes() const {
  return window_.bytes(planner_.is_at_section() ? kLeastSectionWindowBytes : kLeastWindowBytes);
}

bool BulkSender::send_step(BufferList& bytes) {
  waiting_ = dialler_.use() == nullptr || !has_window();
  if (waiting_ || !control_.reserve(body_bytes_)) {
    return false;
  }
  const PiecesStep step = planner_.plan(bytes, window_bytes() / kStepsPerWindow, unsent_);
  if (const size_t size = step.bulk_bytes(); size > 0) {
    unsent_bytes_ += size;
    window_.on_announced(control_.flow().steps_sent(), size, context_.worker().now());
  }
  std::array<std::byte, kMaxBodyBytes> body;
  context_.tallies().copied_bytes.add(step.bytes.size());
  control_.send(Header::Kind::pieces, step.encode(body), !bytes.empty());
  return true;
}

bool BulkSender::is_waiting() {
  waiting_ = waiting_ && dialler_.is_usable() && (dialler_.use() == nullptr || !has_window());
  return waiting_;
}

// Sending

bool BulkSender::on_ready(Bytes sizes) {
  const size_t count = sizes.size() / sizeof(uint32_t);
  if (count == 0 || count > kMaxReceivesPerNotice || sizes.size() % sizeof(uint32_t) != 0 ||
      ready_.size() + count > kMaxReadyReceives) {
    return false;
  }
  Decoder in(sizes);
  for (size_t index = 0; index < count; ++index) {
    const auto size = in.read<uint32_t>();
    const size_t uncovered = ready_pieces_ < unsent_.size()
                                 ? unsent_[ready_pieces_].bytes.size() - ready_rest_bytes_
                                 : 0;
    if (size == 0 || size > uncovered) {
      return false;
    }
    ready_.push_back(size);
    ready_pieces_ += size == uncovered ? 1 : 0;
    ready_rest_bytes_ = size == uncovered ? 0 : ready_rest_bytes_ + size;
  }
  return true;
}

void BulkSender::reclaim() {
  if (const uint64_t confirmed = control_.flow().steps_confirmed(); window_.has_news(confirmed)) {
    window_.on_confirmed(confirmed, context_.worker().now());
  }
  BulkQueuePair* pair = dialler_.pair();
  for (size_t count = pair != nullptr ? pair->take_completed() : 0; count > 0; --count) {
    staging_blocks_ -= in_flight_.front() == Source::staging_block ? 1 : 0;
    uses_reserve_ = uses_reserve_ && in_flight_.front() != Source::reserve;
    in_flight_.pop_front();
  }
}

void BulkSender::send_ready_pieces() {
  BulkQueuePair* pair = dialler_.pair();
  if (pair == nullptr || ready_.empty()) {
    return;
  }
  while (!ready_.empty() && pair->has_room() && send_front(*pair, ready_.front())) {
    unsent_bytes_ -= ready_.front();
    ready_rest_bytes_ -= ready_pieces_ == 0 ? ready_.front() : 0;
    ready_.pop_front();
    if (unsent_.front().bytes.empty()) {
      unsent_.pop_front();
      --ready_pieces_;
    }
  }
  pair->flush();
}

bool BulkSender::send_front(BulkQueuePair& pair, size_t size) {
  BulkPiece& piece = unsent_.front();
  if (piece.region != nullptr) {
    pair.send({piece.bytes.buffers().front().slice(0, size), piece.region});
    in_flight_.push_back(Source::direct);
    piece.bytes.drop_front(size);
    return true;
  }
  // Blocks are all of one size, so that those already pinned serve again.
  constexpr size_t kBlockBytes = StepPlanner::kMaxStagedBytes;
  std::optional<Pinned> block;
  if (!uses_reserve_) {
    block = pair.reserve();
  } else if ((staging_blocks_ + 2) * kBlockBytes <= context_.settings().staging_bytes) {
    block = context_.allocate_staging(kBlockBytes);
  }
  if (!block) {
    return false;
  }
  const Source source =
      std::exchange(uses_reserve_, true) ? Source::staging_block : Source::reserve;
  staging_blocks_ += source == Source::staging_block ? 1 : 0;
  in_flight_.push_back(source);
  block->buffer = block->buffer.slice(0, size);
  piece.bytes.copy_to(block->buffer.bytes());
  piece.bytes.drop_front(size);
  context_.tallies().copied_bytes.add(size);
  pair.send(*std::move(block));
  return true;
}

void BulkSender::tick() {
  window_.tick();
  dialler_.tick(is_busy());
}

void BulkSender::stop() {
  dialler_.stop();
  unsent_.clear();
}

}  // namespace msgr::rdma
