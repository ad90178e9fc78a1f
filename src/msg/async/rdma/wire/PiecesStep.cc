#include "msg/async/rdma/wire/PiecesStep.h"

#include <cstring>

#include "msg/Encoding.h"

namespace msgr::rdma {

std::optional<PiecesStep> PiecesStep::decode(Bytes body) {
  Decoder in(body);
  const size_t count = in.read<uint16_t>();
  if (count == 0 || count > kMaxEntries) {
    return std::nullopt;
  }
  PiecesStep step;
  step.entries.resize(count);
  uint64_t inline_bytes = 0;
  for (Entry& entry : step.entries) {
    in.get(entry.kind, entry.size);
    if (in.error() || entry.size == 0 || entry.kind > Entry::Kind::piece ||
        (entry.kind == Entry::Kind::piece && entry.size > kMaxPieceBytes)) {
      return std::nullopt;
    }
    inline_bytes += entry.kind == Entry::Kind::bytes ? entry.size : 0;
  }
  const Bytes rest = body.subspan(sizeof(uint16_t) + count * sizeof(Entry));
  if (rest.size() != inline_bytes) {
    return std::nullopt;
  }
  step.bytes = Buffer::copy_of(rest);
  return step;
}

Bytes PiecesStep::encode(MutableBytes out) const {
  const auto count = static_cast<uint16_t>(entries.size());
  const size_t table_bytes = sizeof count + count * sizeof(Entry);
  std::memcpy(out.data(), &count, sizeof count);
  std::memcpy(out.data() + sizeof count, entries.data(), count * sizeof(Entry));
  bytes.copy_to(out.subspan(table_bytes, bytes.size()));
  return out.first(table_bytes + bytes.size());
}

size_t PiecesStep::bulk_bytes() const {
  size_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.kind == Entry::Kind::piece ? entry.size : 0;
  }
  return total;
}

}  // namespace msgr::rdma
