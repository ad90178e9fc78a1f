#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace msgr {

/// A few MiB of untouched memory, kept for when the process runs out. When a `new` fails on any
/// thread, a piece of the reserve is freed and the `new` succeeds, so closing, logging and
/// destructors need not handle failure. Work for peers is then refused until the reserve can be
/// refilled. There is one for the process, since the whole process runs out. Thread-safe.
class Reserve {
 public:
  static constexpr size_t kPieces = 24;
  static constexpr size_t kPieceBytes = size_t{128} << 10U;

  /// Kinds of work. Each goes on while no more than that many pieces of the reserve are spent, so
  /// the work that can free memory stops last.
  enum class Use : uint8_t {
    new_message = 0,
    socket = kPieces / 2,  ///< Acknowledgements come through sockets.
    queued_message = kPieces * 3 / 4,
  };

  /// Fills the reserve and sets the process's new-handler, the first time that it is called. A
  /// handler that was set before is called once the reserve is spent. Under a tight limit on
  /// memory, it also has new threads share one heap.
  static void install();

  /// Whether there is memory for `use`.
  static bool allows(Use use) { return has_enough_for(use) || refill_for(use); }

 private:
  static bool has_enough_for(Use use) {
    return missing_.load(std::memory_order_relaxed) <= static_cast<size_t>(use);
  }
  static bool refill_for(Use use);
  static void refill();
  static void on_failed_new();

  static inline std::atomic<size_t> missing_ = 0;
};

}  // namespace msgr
