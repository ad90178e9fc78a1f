#pragma once

#include <atomic>
#include <memory>

namespace msgr {

/// One visit to every connection of a messenger that drains. It is over when the last reference to
/// it has gone.
struct DrainRound {
  /// Each includes those before it.
  enum class Stage {
    announce,     ///< Tell the peer, and take what it had sent by then.
    stop_taking,  ///< Drop further messages unacknowledged, and finish those that were taken.
    flush,        ///< Close once the peer has all our messages.
    cut_off,      ///< Close now.
  };

  /// What the connections report, from any thread.
  struct Findings {
    std::atomic<bool> busy = true;          ///< One has not finished the stage.
    std::atomic<bool> undelivered = false;  ///< One has ended with messages in its queue.
    std::atomic<bool> abandoned = false;    ///< One had work left when it stopped taking messages.
  };

  const Stage stage;
  const std::shared_ptr<Findings> findings;
};

}  // namespace msgr
