#include "msg/async/select/AutoStack.h"

#include <map>

#include "msg/async/loop/WrappedListener.h"
#include "msg/async/posix/PosixStack.h"
#include "msg/async/select/AcceptQueue.h"
#include "msg/async/select/DialledSocket.h"

namespace msgr::selection {
namespace {

using AcceptQueues = std::map<const Worker*, AcceptQueue>;

class AutoStack final : public NetworkStack {
 public:
  AutoStack(const StackContext& context, std::unique_ptr<Choices> choices)
      : choices_(std::move(choices)) {
    const auto limits = HandshakeLimit::Limits::from(context.config, context.workers.size());
    for (const std::shared_ptr<Worker>& worker : context.workers) {
      queues_->try_emplace(worker.get(), *choices_, *worker, limits);
    }
  }

  Error prepare() override {
    for (const std::shared_ptr<NetworkStack>& stack : choices_->stacks) {
      if (Error error = stack->candidate()->check_options()) {
        return error;
      }
    }
    return choices_->tcp->prepare();
  }

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    return with_set_up(choices_->tcp->listen(address));
  }
  Result<std::unique_ptr<ServerSocket>> listen_shared(const SocketAddress& address) override {
    return with_set_up(choices_->tcp->listen_shared(address));
  }

  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return make_dialled_socket(*choices_, worker, options);
  }

  void drain(Worker& worker, Task done) override {
    queues_->at(&worker).close();
    drain_from(0, worker, std::move(done));
  }

  Buffer allocate(size_t size) override { return choices_->allocator->allocate(size); }

  // Any of the stacks may come to carry the memory, except one that cannot work on this host.
  Error pin(const Buffer& memory) override {
    for (const std::shared_ptr<NetworkStack>& stack : choices_->stacks) {
      if (Error error = stack->candidate()->check_host() ? Error() : stack->pin(memory)) {
        return error;
      }
    }
    return choices_->tcp->pin(memory);
  }

  StackStats stats() const override {
    StackStats sum = choices_->tcp->stats();
    sum.copied_bytes += choices_->copied_bytes;
    for (const std::shared_ptr<NetworkStack>& stack : choices_->stacks) {
      sum += stack->stats();
    }
    return sum;
  }

 private:
  Result<std::unique_ptr<ServerSocket>> with_set_up(
      Result<std::unique_ptr<ServerSocket>> listener) const {
    const auto enqueue = [weak = std::weak_ptr(queues_)](Worker& worker, auto socket, auto& user) {
      if (const std::shared_ptr<AcceptQueues> queues = weak.lock()) {
        queues->at(&worker).add(std::move(socket), user);
      }
    };
    if (listener) {
      *listener = std::make_unique<WrappedListener>(std::move(*listener), enqueue);
    }
    return listener;
  }

  // TCP is last, since a candidate may hold channels until it has drained.
  void drain_from(size_t index, Worker& worker, Task done) {
    if (index == choices_->stacks.size()) {
      choices_->tcp->drain(worker, std::move(done));
      return;
    }
    NetworkStack& stack = *choices_->stacks[index];
    stack.drain(worker, [this, index, &worker, done = std::move(done)]() mutable {
      drain_from(index + 1, worker, std::move(done));
    });
  }

  const std::unique_ptr<Choices> choices_;
  const std::shared_ptr<AcceptQueues> queues_ = std::make_shared<AcceptQueues>();
};

}  // namespace
}  // namespace msgr::selection

namespace msgr {

Result<std::shared_ptr<NetworkStack>> make_auto_stack(const StackContext& context) {
  auto choices = std::make_unique<selection::Choices>(context);
  if (Error error = choices->read_list(context)) {
    return error;
  }
  return {std::make_shared<selection::AutoStack>(context, std::move(choices))};
}

std::shared_ptr<NetworkStack> make_single_candidate_stack(const StackContext& context,
                                                          std::string type, Candidate& candidate) {
  auto choices = std::make_unique<selection::Choices>(context);
  choices->list.push_back({.name = std::move(type), .candidate = &candidate});
  choices->tcp = *make_posix_stack(context);
  choices->allocator = choices->tcp;
  choices->falls_back = false;
  return std::make_shared<selection::AutoStack>(context, std::move(choices));
}

}  // namespace msgr
