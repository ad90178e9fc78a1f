#pragma once

#include <memory>

#include "msg/CompletionToken.h"
#include "msg/Connection.h"

namespace msgr {

/// For one end of a stream.
struct StreamOptions {
  /// The most bytes that the peer may have written and this end not finished with. It bounds the
  /// reader's memory, and the rate to one window for each round trip. A chunk counts as at least
  /// 1 KiB.
  uint64_t window_bytes = 8 << 20;
  /// A longer write is cut into chunks of this size. An urgent message may wait for one chunk.
  size_t chunk_bytes = 256 << 10;
  /// The stream fails if a read, write or close has waited this long with no progress.
  /// Duration::max() means for ever.
  Duration stall_timeout = std::chrono::seconds(60);
  /// The opener's applies to both directions. While higher priorities fill the link, it waits.
  uint16_t priority = kPriorityLow;
};

namespace detail {

/// What a Stream is a handle to.
class MSGR_API StreamEnd {
 public:
  virtual ~StreamEnd() = default;
  virtual void read(Callback<void(Result<BufferList>)> done) = 0;
  virtual void write(BufferList data, Callback<void(Error)> done) = 0;
  virtual void close(Callback<void(Error)> done) = 0;
  virtual void abort(Error reason) = 0;
  virtual void set_window(uint64_t bytes) = 0;
  virtual void drop() = 0;
  virtual const ConnectionRef& connection() const = 0;
};

}  // namespace detail

/// Ordered bytes of any length, in both directions, beside the connection's other traffic. It lasts
/// at most as long as the connection's session.
///
/// Any thread may call it. Each `done` runs exactly once, where that of Channel::call() would, and
/// must not block. Reads complete in order, and so do writes. `done` may also be a completion
/// token; cancelling that aborts the stream.
class MSGR_API Stream {
 public:
  Stream() = default;
  explicit Stream(std::shared_ptr<detail::StreamEnd> end) : end_(std::move(end)) {}
  Stream(Stream&&) noexcept = default;
  Stream& operator=(Stream other) noexcept {
    end_.swap(other.end_);
    return *this;
  }
  /// Aborts the stream if it is unfinished, but first completes a close() that is under way.
  ~Stream() {
    if (end_) {
      end_->drop();
    }
  }

  /// False if it is empty or has been moved from. It may then only be assigned to or destroyed.
  explicit operator bool() const { return end_ != nullptr; }

  /// `done(Result<BufferList>)` gets the next chunk, or an empty list once the peer has closed. The
  /// chunk counts against the window until you read again.
  template <typename Done>
  auto read(Done&& done) {
    return start<Result<BufferList>>(
        [](detail::StreamEnd& end, auto report) { end.read(std::move(report)); },
        std::forward<Done>(done));
  }

  /// `done(Error)` runs once the peer's window has taken all of `data`; wait for it before you make
  /// more. The bytes are not copied, and are still in use then, so never change them. After
  /// close(), it fails at once.
  template <typename Done>
  auto write(BufferList data, Done&& done) {
    return start<Error>(
        [data = std::move(data)](detail::StreamEnd& end, auto report) mutable {
          end.write(std::move(data), std::move(report));
        },
        std::forward<Done>(done));
  }

  /// Ends this direction after the earlier writes. `done(Error)` reports success once the peer's
  /// application has read to the end. You can still read.
  template <typename Done>
  auto close(Done&& done) {
    return start<Error>([](detail::StreamEnd& end, auto report) { end.close(std::move(report)); },
                        std::forward<Done>(done));
  }

  /// Ends both directions now. At both ends, what is waiting or comes later fails with `reason`.
  void abort(Error reason = {Errc::cancelled, "the stream was aborted"}) {
    end_->abort(std::move(reason));
  }

  /// Changes StreamOptions::window_bytes. Room that the peer was given already is not taken back.
  void set_window(uint64_t bytes) { end_->set_window(bytes); }

  const ConnectionRef& connection() const { return end_->connection(); }

 private:
  template <typename Value, typename Begin, typename Done>
  auto start(Begin begin, Done&& done) {
    return detail::start_with_token<Value>(
        [end = end_, begin = std::move(begin)](auto report) mutable {
          begin(*end, std::move(report));
          return [end] { end->abort({Errc::cancelled, "the stream was cancelled"}); };
        },
        std::forward<Done>(done));
  }

  std::shared_ptr<detail::StreamEnd> end_;
};

}  // namespace msgr
