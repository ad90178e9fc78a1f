#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "msg/Buffer.h"
#include "msg/Error.h"

namespace msgr {

/// Marks a range of memory that stays mapped, so that devices may pin it. It keeps one pin for each
/// protection domain, and destroys the pins before the memory is released, so that no pin outlives
/// the mapping. Thread-safe.
class MSGR_API Registration {
 public:
  /// A stack's hold on the range, such as a memory region. It must keep its domain alive.
  class Pin {
   public:
    virtual ~Pin() = default;
  };

  /// Returns the same bytes with a Registration, which all slices of the result share.
  static Buffer attach(Buffer memory);

  MutableBytes range() const { return memory_.bytes(); }

  /// The pin for `domain`, or null. It is valid while a Buffer of this range lives.
  Pin* find(const void* domain) const;
  /// Records `pin` and returns it. If `domain` has one already, as when another thread was
  /// faster, it returns that one instead.
  Pin* add(const void* domain, std::unique_ptr<Pin> pin);

 private:
  explicit Registration(Buffer memory) : memory_(std::move(memory)) {}

  Buffer memory_;  // First, so that it is released last.
  mutable std::mutex mutex_;
  std::vector<std::pair<const void*, std::unique_ptr<Pin>>> pins_;
};

}  // namespace msgr
