#include "tools/serve/StreamSink.h"

namespace msgr::tool {
namespace {

/// Its one waiting read, write or close keeps it alive.
class Sink : public std::enable_shared_from_this<Sink> {
 public:
  Sink(Stream stream, bool echo) : stream_(std::move(stream)), echo_(echo) {}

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

  Stream stream_;
  const bool echo_;
};

}  // namespace

void sink_stream(const OpenSink& request, Stream stream) {
  stream.set_window(request.window_bytes);
  std::make_shared<Sink>(std::move(stream), request.echo)->read();
}

}  // namespace msgr::tool
