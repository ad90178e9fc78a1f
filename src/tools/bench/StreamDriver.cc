#include <fmt/core.h>

#include "msg/rpc/Rpc.h"
#include "tools/bench/BenchDriver.h"
#include "tools/common/CallRequests.h"

namespace msgr::tool {
namespace {

/// Writes one stream, with a chunk for each operation, on the connection's worker.
///
/// A chunk is complete when the window has taken it, and the last one when the server has read to
/// the end. With `depth` writes waiting, each waits for as long as one chunk stays in the window.
/// Under --verify a chunk is complete when its echo has arrived.
class StreamDriver final : public BenchDriver {
 public:
  using BenchDriver::BenchDriver;

  Dispatcher& dispatcher() override { return rpc_; }

  void start() override {
    if (count() > 0) {
      connection_->post([this] { open(); });
    }
  }

 private:
  void open() {
    constexpr uint64_t kLeastChunkBytes = 1024;  // As StreamOptions::window_bytes counts them.
    const StreamOptions options{
        .window_bytes = plan_.depth * std::max(plan_.sizes.largest(), kLeastChunkBytes),
        .chunk_bytes = plan_.sizes.largest(),
        .stall_timeout = Duration::max()};  // The client has --timeout.
    stream_ = rpc_.channel(connection_)
                  .open_stream(OpenSink{.window_bytes = options.window_bytes, .echo = plan_.verify},
                               options);
    read();
    write_chunks();
  }

  /// Not give_up(): once the connection has closed, this may be another thread.
  bool failed(const Error& error) {
    if (error) {
      client_.fail(error);
    }
    return static_cast<bool>(error);
  }

  void write_chunks() {
    while (may_begin()) {
      const uint64_t number = next_number();
      note_attempt();
      note_begun();
      auto done = [this](const Error& error) { on_taken(error); };
      if (number + 1 < count()) {
        stream_.write(payload_of(number), done);
      } else {
        stream_.write(payload_of(number), [this](const Error& error) { failed(error); });
        stream_.close(done);
      }
    }
  }

  void on_taken(const Error& error) {
    if (!failed(error) && !plan_.verify) {
      note_completed(completed());
      write_chunks();
    }
  }

  void read() {
    stream_.read([this](const Result<BufferList>& chunk) {
      if (!failed(chunk.error()) && !failed(chunk->empty() ? check_end() : check_echo(*chunk)) &&
          !chunk->empty()) {
        read();
        write_chunks();
      }
    });
  }

  Error check_end() const {
    return plan_.verify && completed() < count()
               ? Error(Errc::corrupt, fmt::format("the echo ends before chunk {}", completed() + 1))
               : Error();
  }

  /// A stream keeps the order of its bytes, but need not keep the bounds of its chunks.
  Error check_echo(const BufferList& bytes) {
    echo_.append(bytes);
    while (!echo_.empty()) {
      const uint64_t number = completed();
      if (!plan_.verify || in_flight() == 0) {
        return {Errc::protocol_error, "the server wrote bytes that were not asked for"};
      }
      if (echo_.size() < size_of(number)) {
        break;
      }
      if (echo_.take_front(size_of(number)) != payload_of(number)) {
        return {Errc::corrupt, fmt::format("the echo of chunk {} differs from it", number + 1)};
      }
      note_completed(number);
    }
    return {};
  }

  Rpc rpc_;
  Stream stream_;
  BufferList echo_;  // Not yet compared.
};

}  // namespace

std::unique_ptr<BenchDriver> make_stream_driver(Client& client, const BenchPlan& plan,
                                                uint64_t count) {
  return std::make_unique<StreamDriver>(client, plan, count);
}

}  // namespace msgr::tool
