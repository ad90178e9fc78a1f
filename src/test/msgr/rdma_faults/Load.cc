#include "test/msgr/rdma_faults/Load.h"

#include <algorithm>

namespace msgr::test {

Load::Load(Node& node, const std::vector<ConnectionRef>& connections, std::vector<size_t> sizes,
           size_t depth)
    : state_(std::make_shared<State>(node, std::move(sizes))) {
  node.set_hooks({.message = [state = state_](MessagePtr& message) {
    const std::lock_guard lock(state->mutex);
    if (state->counts.contains(message->connection())) {
      const MessagePtr answer = std::move(message);
      state->check(*answer);
      state->send_next(answer->connection());
    }
  }});
  const std::lock_guard lock(state_->mutex);
  for (const ConnectionRef& connection : connections) {
    for (size_t i = 0; i < depth; ++i) {
      state_->send_next(connection);
    }
  }
}

Load::~Load() {
  const std::lock_guard lock(state_->mutex);
  state_->sending = false;
}

void Load::State::send_next(const ConnectionRef& connection) {
  if (!sending) {
    return;
  }
  MessagePtr message = make_message(kFastEcho);
  message->tid = counts[connection].sent++;
  const size_t bytes = sizes[message->tid % sizes.size()];
  const Buffer data = message->tid % 2 == 0 ? Buffer::allocate(bytes) : node->allocate(bytes);
  fill_pattern(data.bytes(), message->tid);
  message->data = data;
  // A refusal means that the connection has closed, which await_each() reports.
  std::ignore = connection->send_message(std::move(message));
}

void Load::State::check(const Message& answer) {
  const uint64_t due = counts[answer.connection()].answered++;
  if (mistake.empty() &&
      (answer.tid != due || answer.data != pattern(sizes[due % sizes.size()], due))) {
    mistake = "echo " + std::to_string(due) + " was due, and a different one came with tid " +
              std::to_string(answer.tid);
  }
}

void Load::await_each(const std::function<bool(const ConnectionRef&, const EchoCount&)>& done,
                      Where where) const {
  const bool in_time = eventually([&] {
    const std::lock_guard lock(state_->mutex);
    if (!state_->mistake.empty()) {
      give_up(state_->mistake, where);
    }
    return std::ranges::all_of(state_->counts, [&](const auto& entry) {
      const bool finished = done(entry.first, entry.second);
      if (!finished && entry.first->state() == ConnectionState::closed) {
        give_up("a connection closed: " + entry.first->last_error().message(), where);
      }
      return finished;
    });
  });
  if (!in_time) {
    give_up("the echoes stopped coming\n" + state_->node.log(), where);
  }
}

void Load::advance(uint64_t echoes, Where where) const {
  std::unique_lock lock(state_->mutex);
  const std::map<ConnectionRef, EchoCount> before = state_->counts;
  lock.unlock();
  await_each(
      [&](const ConnectionRef& connection, const EchoCount& count) {
        return count.answered >= before.at(connection).answered + echoes;
      },
      where);
}

void Load::finish(Where where) const {
  std::unique_lock lock(state_->mutex);
  state_->sending = false;
  lock.unlock();
  await_each(
      [](const ConnectionRef&, const EchoCount& count) { return count.answered == count.sent; },
      where);
}

}  // namespace msgr::test
