#include "test/msgr/sim/cluster/StreamUser.h"

namespace msgr::sim {

using Fate = EndPlan::Fate;

StreamUser::StreamUser(SimProcess& process, StreamOracle& oracle, EndRecord& end, Stream stream)
    : process_(process), oracle_(oracle), end_(end), stream_(std::move(stream)) {
  const EndPlan& plan = end_.plan();
  for (size_t left = plan.operations_at_once; left > 0; --left) {
    soon(&StreamUser::read);
    soon(&StreamUser::write);
  }
  if (plan.fate == Fate::abort || plan.fate == Fate::drop) {
    simulation_.after(plan.fate_after, [this] { meet_fate(); });
  }
}

void StreamUser::soon(void (StreamUser::*action)()) {
  const Duration longest = end_.plan().longest_pause;
  if (longest == Duration() || simulation_.one_in(2)) {
    (this->*action)();
  } else {
    simulation_.after(simulation_.up_to(longest), [this, action] { (this->*action)(); });
  }
}

void StreamUser::read() {
  if (!stream_ || end_.saw_end) {
    return;
  }
  if (end_.plan().resizes_window && simulation_.one_in(4)) {
    const uint64_t window = simulation_.up_to(8000);
    end_.largest_window = std::max(end_.largest_window, window);
    stream_->set_window(window);
  }
  stream_->read([this, operation = oracle_.begin_read(end_)](const Result<BufferList>& result) {
    oracle_.read_done(end_, operation, result);
    result && !end_.saw_end ? soon(&StreamUser::read) : drop_if_over();
  });
}

void StreamUser::write() {
  if (!stream_ || end_.closing) {
    return;
  }
  const size_t left = end_.bytes.size() - end_.offered;
  if (left == 0) {
    return close();
  }
  const size_t most = end_.plan().most_in_a_write;
  const size_t size = simulation_.one_in(16) ? 0 : std::min(left, 1 + simulation_.below(most));
  BufferList data;
  for (const size_t part : {size / 3, size - size / 3}) {
    if (part > 0) {
      data.append(process_.tracked(end_.bytes.slice(end_.offered, part)));
      end_.offered += part;
    }
  }
  stream_->write(std::move(data),
                 [this, size, operation = oracle_.begin_write(end_)](const Error& error) {
                   oracle_.write_done(end_, operation, size, error);
                   error ? drop_if_over() : soon(&StreamUser::write);
                 });
}

void StreamUser::close() {
  simulation_.trace("{} closes", end_.name());
  end_.closing = true;
  stream_->close([this, operation = oracle_.begin_write(end_)](const Error& error) {
    oracle_.close_done(end_, operation, error);
    drop_if_over();
  });
  if (stream_ && end_.plan().writes_after_close) {
    end_.late_write_waits = true;
    stream_->write(Buffer::copy_of("late"),
                   [this](const Error& error) { oracle_.late_write_done(end_, error); });
  }
  if (end_.plan().fate == Fate::drop_while_closing) {
    drop();
  }
}

void StreamUser::meet_fate() {
  if (end_.plan().fate == Fate::drop) {
    drop();
  } else if (stream_) {
    simulation_.trace("{} aborts", end_.name());
    end_.aborted = true;
    stream_->abort(end_.abort_reason());
  }
}

void StreamUser::drop_if_over() {
  if (end_.failed || end_.finished()) {
    drop();
  }
}

void StreamUser::drop() {
  if (!std::exchange(end_.dropped, true)) {
    simulation_.trace("{} drops it", end_.name());
    end_.dropped_unfinished = !end_.failed && !end_.finished();
    // Not in place, since the completions that this causes may run at once.
    std::exchange(stream_, std::nullopt).reset();
  }
}

void StreamUser::outlive_messenger() {
  read();
  write();
  drop();
}

}  // namespace msgr::sim
