#include "test/msgr/sim/oracle/StreamOracle.h"

#include "test/msgr/sim/oracle/Debts.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::sim {
namespace {

/// What stays the same while an end can make no progress.
std::array<uint64_t, 4> signs_of_progress(const EndRecord& end) {
  const ConnectionRef connection = end.began_in.handle->connection.lock();
  const ConnectionStats stats = connection ? connection->stats() : ConnectionStats();
  return {end.reads.completed + end.writes.completed, stats.counters.messages_received,
          stats.counters.messages_sent, stats.send_queue_bytes};
}

}  // namespace

std::string EndRecord::name() const {
  return fmt::format("stream{}'s {}", stream->number,
                     this == &stream->opener ? "opener" : "acceptor");
}

EndRecord& EndRecord::other() const {
  return this == &stream->opener ? stream->acceptor : stream->opener;
}

const EndPlan& EndRecord::plan() const {
  return this == &stream->opener ? stream->plan.opener : stream->plan.acceptor;
}

StreamRecord& StreamOracle::add_stream(NodeId peer, const StreamPlan& plan) {
  StreamRecord& stream = streams_.emplace_back(StreamRecord{streams_.size(), plan, peer});
  stream.opener = {.stream = &stream, .bytes = test::pattern(plan.opener.bytes, stream.number)};
  stream.acceptor = {.stream = &stream,
                     .bytes = test::pattern(plan.acceptor.bytes, ~stream.number)};
  return stream;
}

void StreamOracle::opened(StreamRecord& stream, const Handle& handle) {
  begin(stream.opener, handle, stream.plan.options);
}

EndRecord* StreamOracle::accepted(uint64_t number, const Handle& handle,
                                  const StreamOptions& options) {
  if (number >= streams_.size() || streams_[number].peer != handle.life->node) {
    simulation_.fail("misdelivered: stream{} came out of {}", number, handle.name());
    return nullptr;
  }
  EndRecord& end = streams_[number].acceptor;
  if (end.began_in.handle != nullptr) {
    simulation_.fail("duplicate: stream{} was accepted twice", number);
    return nullptr;
  }
  begin(end, handle, options);
  return &end;
}

void StreamOracle::begin(EndRecord& end, const Handle& handle, const StreamOptions& options) {
  simulation_.trace("{} is {}: {} bytes in chunks of {}, window {}, stalls after {} ns, fate {}",
                    handle.name(), end.name(), end.bytes.size(), options.chunk_bytes,
                    options.window_bytes, options.stall_timeout.count(),
                    static_cast<int>(end.plan().fate));
  end.began_in = SessionMark::of(handle);
  end.sockets_at_first = handle.sockets;
  end.stall_timeout = options.stall_timeout;
  end.largest_window = options.window_bytes;
  end.last_completion = simulation_.now();
}

uint64_t StreamOracle::begin_read(EndRecord& end) {
  end.released = end.read;
  watch_for_stall(end);
  return end.reads.begun++;
}

uint64_t StreamOracle::begin_write(EndRecord& end) {
  watch_for_stall(end);
  return end.writes.begun++;
}

void StreamOracle::watch_for_stall(EndRecord& end) {
  if (end.stall_timeout == Duration::max() || std::exchange(end.watched, true)) {
    return;
  }
  const SimProcess& process = *end.began_in.handle->life->process;
  simulation_.after(
      end.stall_timeout + process.reaction_time(),
      [this, &end, &process, since = simulation_.now(), signs = signs_of_progress(end)] {
        end.watched = false;
        if (end.waits() && (process.was_frozen_since(since) || signs != signs_of_progress(end))) {
          watch_for_stall(end);
        } else if (end.waits()) {
          simulation_.fail("overdue: {} waits beyond its stall_timeout", end.name());
        }
      });
}

void StreamOracle::complete(EndRecord& end, EndRecord::Operations& operations, uint64_t operation,
                            const Error& error) {
  if (operation != operations.completed++) {
    simulation_.fail("completion: {} got one twice, or out of order", end.name());
  }
  if (error && !std::exchange(end.failed, true)) {
    end.stalled = simulation_.now() - end.last_completion >= end.stall_timeout;
  }
  end.last_completion = simulation_.now();
  if (error && !has_cause(end, error)) {
    simulation_.fail("cause: {} had no cause to fail with: {}", end.name(), error.message());
  }
}

bool StreamOracle::has_cause(const EndRecord& end, const Error& error) {
  const EndRecord& other = end.other();
  const bool refused = other.began_in.handle == nullptr;
  const auto names = [&](std::string_view option) {
    return error.message().find(option) != std::string::npos;
  };
  if (error.code() == Errc::application) {
    paths_.note("stream aborted");
    return (end.aborted && error.message() == end.abort_reason().message()) ||
           (other.aborted && error.message() == other.abort_reason().message());
  }
  if (error.code() == Errc::cancelled) {
    paths_.note("stream dropped");
    return end.dropped_unfinished || other.dropped_unfinished;
  }
  if (error.code() == Errc::timed_out && names("its stall_timeout")) {
    paths_.note("stream stalled");
    // An opener that cannot get through stalls even if it does not wait, and is told later.
    return end.stalled || other.stalled;
  }
  if (error.code() == Errc::no_such_method || names_missing_rpc(error) ||
      names("max_streams_per_connection")) {
    paths_.note("stream refused");
    return refused && (error.code() != Errc::no_such_method || !end.stream->plan.known_method) &&
           (error.code() != Errc::not_supported || ledger_.has_lacked_rpc(end.stream->peer));
  }
  paths_.note("stream lost its peer");
  return end.began_in.has_ended();
}

void StreamOracle::read_done(EndRecord& end, uint64_t operation, const Result<BufferList>& result) {
  simulation_.trace("{} reads {} bytes {}", end.name(), result ? result->size() : 0,
                    result.error().message());
  complete(end, end.reads, operation, result.error());
  const EndRecord& writer = end.other();
  if (!result) {
    return;
  }
  if (result->empty()) {
    paths_.note("stream read to its end", !std::exchange(end.saw_end, true));
    if (!writer.closing || end.read != writer.offered) {
      simulation_.fail("lost: {} saw the end after {} of {} bytes", end.name(), end.read,
                       writer.bytes.size());
    }
  } else if (end.read + result->size() > writer.offered ||
             *result != writer.bytes.slice(end.read, result->size())) {
    simulation_.fail("corrupt: {} read what was not written at {}", end.name(), end.read);
  }
  end.read += result->size();
  if (end.reads.pending() > 0) {
    end.released = end.read;
  }
}

void StreamOracle::write_done(EndRecord& end, uint64_t operation, size_t bytes,
                              const Error& error) {
  simulation_.trace("{} has written {} bytes {}", end.name(), bytes, error.message());
  complete(end, end.writes, operation, error);
  if (error) {
    return;
  }
  end.taken += bytes;
  constexpr uint64_t kLeastWindow = 1024;
  const EndRecord& reader = end.other();
  const uint64_t window = std::max(reader.largest_window, kLeastWindow);
  paths_.note("stream filled its window", end.taken >= reader.released + window / 2);
  if (end.taken > reader.released + window) {
    simulation_.fail("window: {} has written {} bytes, but its reader is done with only {}",
                     end.name(), end.taken, reader.released);
  }
}

void StreamOracle::close_done(EndRecord& end, uint64_t operation, const Error& error) {
  simulation_.trace("{} has closed {}", end.name(), error.message());
  complete(end, end.writes, operation, error);
  if (error) {
    return;
  }
  end.closed = true;
  paths_.note("stream closed");
  paths_.note("stream closed after it was dropped", end.dropped);
  paths_.note("stream closed across a reconnect",
              end.began_in.handle->sockets > std::max<uint64_t>(end.sockets_at_first, 1));
  if (!end.other().saw_end || end.taken != end.offered) {
    simulation_.fail("close: {} succeeded, but its reader has not seen the end", end.name());
  }
}

void StreamOracle::late_write_done(EndRecord& end, const Error& error) {
  if (!std::exchange(end.late_write_waits, false) || error.code() != Errc::wrong_state) {
    simulation_.fail("close: a later write of {} did not fail once as such", end.name());
  }
}

std::string StreamOracle::first_debt() const {
  const auto stuck = [this](const EndRecord& end) {
    return end.began_in.handle != nullptr && (end.waits() || !end.dropped) &&
           !(end.stall_timeout == Duration::max() && stranded(ledger_, *end.began_in.handle));
  };
  for (const StreamRecord& stream : streams_) {
    if (stuck(stream.opener) || stuck(stream.acceptor)) {
      return fmt::format("stuck: stream{} has not ended", stream.number);
    }
  }
  return {};
}

void StreamOracle::final_audit() const {
  for (const StreamRecord& stream : streams_) {
    if (stream.opener.waits() || stream.acceptor.waits()) {
      simulation_.fail("completion: an operation of stream{} never got one", stream.number);
    }
  }
}

}  // namespace msgr::sim
