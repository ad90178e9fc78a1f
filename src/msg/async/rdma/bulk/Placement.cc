#include "msg/async/rdma/bulk/Placement.h"

namespace msgr::rdma {
namespace {

constexpr uint64_t kMaxStackReadAheadBytes = uint64_t{128} << 20U;
constexpr size_t kMaxBounceBlockBytes = size_t{256} << 10U;
constexpr unsigned kWarySections = 4;

}  // namespace

Placement::Placement(DeviceContext& context, const SocketDelivery& delivery)
    : context_(context),
      delivery_(delivery),
      read_ahead_(context.stack().read_ahead_bytes,
                  std::min(context.bulk_bytes() / 4, kMaxStackReadAheadBytes)) {}

void Placement::set_limit(uint64_t bytes) {
  read_ahead_.set_limit(std::min<uint64_t>(bytes, context_.settings().window_bytes));
}

// Sections

bool Placement::add_section(uint64_t offset, size_t size) {
  if (offset < sections_end_) {
    return false;
  }
  sections_.push_back({offset, size});
  sections_end_ = offset + size;
  return true;
}

Placement::Section* Placement::section_at(uint64_t offset) {
  const auto found = std::partition_point(sections_.begin(), sections_.end(),
                                          [&](const Section& one) { return one.end() <= offset; });
  return found != sections_.end() && found->offset <= offset ? &*found : nullptr;
}

Buffer Placement::section_memory(uint64_t offset, size_t size) {
  const bool is_new = offset >= std::max(asked_until_, delivery_.delivered_bytes());
  asked_until_ = std::max(asked_until_, offset + size);
  wary_for_ -= wary_for_ > 0 ? 1 : 0;
  const Section* section = section_at(offset);
  return is_new && section != nullptr && section->offset == offset && section->size == size
             ? section->block.buffer
             : Buffer();
}

// A user who brings memory without asking for ours would have every block copied.
void Placement::follow_user() {
  const uint64_t delivered = delivery_.delivered_bytes();
  while (!sections_.empty() && sections_.front().end() <= delivered) {
    drop_first_section();
  }
  const Section* current = section_at(delivered);
  if (current != nullptr && current->offset >= asked_until_ && !delivery_.destination().empty()) {
    wary_for_ = kWarySections;
  }
}

void Placement::drop_first_section() {
  if (const Section& first = sections_.front(); !first.block.buffer.empty()) {
    give_back(BlockCache::capacity_for(first.size));
  }
  sections_.pop_front();
}

void Placement::clear() {
  while (!sections_.empty()) {
    drop_first_section();
  }
}

// Targets

std::optional<Placement::Target> Placement::find(uint64_t offset, size_t size,
                                                 const Pinned* reserve) {
  const uint64_t delivered = delivery_.delivered_bytes();
  const size_t wanted = delivery_.destination().size();
  if (offset < delivered + wanted) {
    size = std::min<uint64_t>(size, delivered + wanted - offset);
    std::optional<Target> target = in_destination(offset - delivered, size);
    return target ? target : bounce(size, reserve);
  }
  if (Section* section = section_at(offset)) {
    size = std::min<uint64_t>(size, section->end() - offset);
    const bool is_ahead = section->offset > delivered;
    if (is_ahead && section->block.buffer.empty()) {
      try_block(*section);
    }
    if (const Pinned& block = section->block; !block.buffer.empty()) {
      return Target{{block.buffer.slice(offset - section->offset, size), block.region}};
    }
    if (is_ahead && reserve == nullptr) {
      return std::nullopt;  // The user will bring its memory.
    }
  } else if (wanted > 0 && reserve == nullptr && section_at(delivered) == nullptr) {
    return std::nullopt;  // The peer marks no sections, so the next destination may follow at once.
  }
  return bounce(size, reserve);
}

std::optional<Placement::Target> Placement::in_destination(size_t skipped, size_t size) {
  const Buffer* buffer = delivery_.destination().buffers().data();
  for (; skipped >= buffer->size(); ++buffer) {
    skipped -= buffer->size();
  }
  const bool is_worthwhile = buffer->size() >= kMinDirectBytes;
  if (ibv_mr* region = is_worthwhile ? context_.pin(*buffer) : nullptr) {
    return Target{{buffer->slice(skipped, std::min(size, buffer->size() - skipped)), region}};
  }
  return std::nullopt;
}

void Placement::try_block(Section& section) {
  const size_t capacity = BlockCache::capacity_for(section.size);
  if (wary_for_ > 0 || section.offset < asked_until_ || !read_ahead_.allows(capacity)) {
    return;
  }
  if (std::optional<Pinned> block = context_.allocate_pinned(section.size)) {
    section.block = *std::move(block);
    read_ahead_.take(capacity);
  }
}

std::optional<Placement::Target> Placement::bounce(size_t size, const Pinned* reserve) {
  constexpr size_t kSmallBlockBytes = BulkQueuePair::kReserveBytes;
  // Two sizes of block, so that those already pinned serve again.
  const size_t capacity = size <= kSmallBlockBytes ? kSmallBlockBytes : kMaxBounceBlockBytes;
  const bool reserve_will_do = reserve != nullptr && size <= kSmallBlockBytes;
  if (!reserve_will_do && read_ahead_.allows(capacity)) {
    if (const std::optional<Pinned> block = context_.allocate_pinned(capacity)) {
      read_ahead_.take(capacity);
      return Target{{block->buffer.slice(0, std::min(size, capacity)), block->region}, capacity};
    }
  }
  if (reserve == nullptr) {
    return std::nullopt;
  }
  return Target{{reserve->buffer.slice(0, std::min(size, kSmallBlockBytes)), reserve->region}};
}

}  // namespace msgr::rdma
