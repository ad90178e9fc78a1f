#include "tools/serve/Sinks.h"

#include <algorithm>

namespace msgr::tool {

/// Its one waiting read, write or close keeps it alive.
class Sinks::Sink : public std::enable_shared_from_this<Sink> {
 public:
  Sink(Sinks& owner, uint64_t room_bytes, Stream stream, bool echo)
      : owner_(owner), room_bytes_(room_bytes), stream_(std::move(stream)), echo_(echo) {}
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  ~Sink() { owner_.return_room(room_bytes_); }

  void read() {
    stream_.read([self = shared_from_this()](Result<BufferList> chunk) {
      if (chunk) {
        self->take(*std::move(chunk));
      }
    });
  }

 private:
  void take(BufferList chunk) {
    if (chunk.empty()) {
      stream_.close([self = shared_from_this()](const Error& /*error*/) {});
    } else if (!echo_) {
      read();
    } else {
      // A client that leaves its echo unread is not read from either.
      stream_.write(std::move(chunk), [self = shared_from_this()](const Error& error) {
        if (!error) {
          self->read();
        }
      });
    }
  }

  Sinks& owner_;
  const uint64_t room_bytes_;
  Stream stream_;
  const bool echo_;
};

void Sinks::accept(const OpenSink& request, Stream stream) {
  constexpr uint64_t kLeastRoomBytes = 16 << 10;  // So that the number of streams is bounded too.
  const uint64_t bytes = std::max(request.window_bytes, kLeastRoomBytes);
  if (!take_room(bytes)) {
    return stream.abort({Errc::over_limit,
                         "msgr serve gives streams at most 1 GiB of windows in all; lower --size, "
                         "--depth or --connections"});
  }
  stream.set_window(request.window_bytes);
  std::make_shared<Sink>(*this, bytes, std::move(stream), request.echo)->read();
}

bool Sinks::take_room(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > room_bytes_) {
    return false;
  }
  room_bytes_ -= bytes;
  return true;
}

void Sinks::return_room(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  room_bytes_ += bytes;
}

}  // namespace msgr::tool
