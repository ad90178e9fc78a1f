#pragma once

// Finds this process's shared memory from outside the library, as a peer has it.

#include <vector>

#include "msg/async/shm/Layout.h"

namespace msgr::test {

/// One for each end of a connection.
std::vector<MutableBytes> shm_mappings();
size_t resident_bytes(MutableBytes mapping);

/// A view of its own into the memory of the process's only connection. It outlives that connection.
class PeersView {
 public:
  PeersView();
  PeersView(const PeersView&) = delete;
  PeersView& operator=(const PeersView&) = delete;
  ~PeersView();

  MutableBytes all() const { return memory_; }
  shm::Ring from_dialler() const {
    return {reinterpret_cast<shm::RingControl*>(memory_.data()),
            memory_.subspan(shm::kControlsBytes, (memory_.size() - shm::kControlsBytes) / 2)};
  }

 private:
  MutableBytes memory_;
};

}  // namespace msgr::test
