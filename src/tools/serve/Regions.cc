#include "tools/serve/Regions.h"

#include "tools/common/Requests.h"

namespace msgr::tool {

void Regions::expose(Messenger& messenger, const ConnectionRef& connection, uint64_t size,
                     KeyCallback done) {
  drop_unreachable();
  const Result<Buffer> memory = add(messenger, connection, size);
  if (!memory) {
    return done(memory.error());
  }
  fill_with_noise(memory->bytes());
  connection->expose(*memory, Access::read_write,
                     [this, connection, done = std::move(done)](Result<Exposure> exposure) {
                       if (!exposure) {
                         return done(exposure.error());
                       }
                       const std::string key = exposure->packed_key();
                       std::unique_lock lock(mutex_);
                       if (const auto found = regions_.find(connection); found != regions_.end()) {
                         found->second.exposure = *std::move(exposure);
                       }
                       lock.unlock();
                       done(key);
                     });
}

Buffer Regions::part_of(const ConnectionRef& connection, uint64_t offset, uint64_t size) {
  const std::lock_guard lock(mutex_);
  const auto found = regions_.find(connection);
  const Buffer memory = found == regions_.end() ? Buffer() : found->second.memory;
  return offset <= memory.size() && size <= memory.size() - offset ? memory.slice(offset, size)
                                                                   : Buffer();
}

void Regions::drop_unreachable() {
  const std::lock_guard lock(mutex_);
  std::erase_if(regions_, [](const auto& entry) { return !entry.first->is_connected(); });
}

Result<Buffer> Regions::add(Messenger& messenger, const ConnectionRef& connection, uint64_t size) {
  const std::lock_guard lock(mutex_);
  if (regions_.contains(connection)) {
    return Error(Errc::wrong_state, "this connection has a region already");
  }
  uint64_t room = kMaxRegionBytes;
  for (const auto& entry : regions_) {
    room -= entry.second.memory.size();
  }
  if (size > room) {
    return Error(Errc::over_limit,
                 "msgr serve exposes at most 1 GiB in all; lower --size, --depth or --connections");
  }
  return regions_.emplace(connection, Region{messenger.allocate(size)}).first->second.memory;
}

}  // namespace msgr::tool
