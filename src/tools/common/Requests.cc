#include "tools/common/Requests.h"

#include <cstring>
#include <random>

#include "msg/Encoding.h"

namespace msgr::tool {

Result<RemoteKey> read_region_key(Bytes front) {
  std::string packed;
  std::string refusal;
  Decoder(front).get(packed, refusal);
  if (!refusal.empty()) {
    return Error(Errc::refused, refusal);
  }
  return RemoteKey::unpack(as_bytes(packed));
}

void fill_with_noise(MutableBytes bytes) {
  std::mt19937_64 random(bytes.size());
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, std::min(sizeof word, bytes.size() - at));
  }
}

}  // namespace msgr::tool
