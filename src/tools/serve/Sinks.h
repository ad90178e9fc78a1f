#pragma once

#include <mutex>

#include "msg/rpc/Stream.h"
#include "tools/common/CallRequests.h"

namespace msgr::tool {

/// Reads the streams that clients open, within one limit on all their windows. Thread-safe. It must
/// outlive the messenger.
class Sinks {
 public:
  /// Aborts the stream if there is no room for its window.
  void accept(const OpenSink& request, Stream stream);

 private:
  class Sink;

  bool take_room(uint64_t bytes);
  void return_room(uint64_t bytes);

  std::mutex mutex_;
  uint64_t room_bytes_ = 1 << 30;
};

}  // namespace msgr::tool
