#include "msg/async/Stack.h"

#include "msg/async/memory/BlockCache.h"

namespace msgr {

NetworkStack::NetworkStack() : blocks_(std::make_shared<BlockCache>()) {}

NetworkStack::~NetworkStack() = default;

Buffer NetworkStack::allocate(size_t size) {
  return size == 0 ? Buffer() : blocks_->allocate(size);
}

}  // namespace msgr
