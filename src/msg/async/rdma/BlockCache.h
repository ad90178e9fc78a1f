#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "msg/Buffer.h"

namespace msgr::rdma {

/// Page-aligned blocks that carry a Registration. A device pins one when it first needs it, and
/// the pin lasts as the block is reused, until the block has been idle for a while. Thread-safe.
class BlockCache : public std::enable_shared_from_this<BlockCache> {
 public:
  BlockCache();
  ~BlockCache();

  /// Throws std::bad_alloc.
  Buffer allocate(size_t size);

  /// Frees the blocks that have been idle since the call before last.
  void age();
  /// Frees every idle block, and returns whether there was one.
  bool clear();
  /// What is idle beyond this is freed at once.
  void set_idle_limit(size_t bytes);

 private:
  struct Block;
  using Blocks = std::vector<std::unique_ptr<Block>>;

  void take_back(std::unique_ptr<Block> block);
  /// The caller frees them, once it has let go of the lock.
  Blocks remove_idle_before(uint64_t epoch);

  std::mutex mutex_;
  std::map<size_t, Blocks> idle_;  // By capacity, oldest first.
  size_t idle_bytes_ = 0;
  size_t idle_limit_bytes_ = 0;
  uint64_t epoch_ = 1;
};

}  // namespace msgr::rdma
