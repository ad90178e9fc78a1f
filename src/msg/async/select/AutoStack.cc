#include "msg/async/select/AutoStack.h"

#include <algorithm>
#include <map>
#include <vector>

#include "msg/async/posix/PosixStack.h"
#include "msg/async/select/AcceptQueue.h"
#include "msg/async/select/DialledSocket.h"

namespace msgr::selection {
namespace {

using AcceptQueues = std::map<const Worker*, AcceptQueue>;

/// Puts each accepted TCP socket into the queue of the worker that was chosen for it.
class AcceptRelay final : public AcceptEvents {
 public:
  AcceptRelay(std::weak_ptr<AcceptQueues> queues, std::shared_ptr<AcceptEvents> user)
      : queues_(std::move(queues)), user_(std::move(user)) {}

  Worker& choose_worker() override { return user_->choose_worker(); }

  void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) override {
    if (const std::shared_ptr<AcceptQueues> queues = queues_.lock()) {
      queues->at(&worker).add(std::move(socket), user_);
    }
  }

 private:
  std::weak_ptr<AcceptQueues> queues_;
  std::shared_ptr<AcceptEvents> user_;
};

class ChannelListener final : public ServerSocket {
 public:
  ChannelListener(std::unique_ptr<ServerSocket> tcp, std::weak_ptr<AcceptQueues> queues)
      : tcp_(std::move(tcp)), queues_(std::move(queues)) {}

  SocketAddress address() const override { return tcp_->address(); }

  void start(Worker& worker, std::shared_ptr<AcceptEvents> events) override {
    tcp_->start(worker, std::make_shared<AcceptRelay>(queues_, std::move(events)));
  }

 private:
  std::unique_ptr<ServerSocket> tcp_;
  std::weak_ptr<AcceptQueues> queues_;
};

class AutoStack final : public NetworkStack {
 public:
  AutoStack(const StackContext& context, std::unique_ptr<Choices> choices)
      : choices_(std::move(choices)) {
    const auto limits = HandshakeLimit::Limits::from(context.config, context.workers.size());
    for (const std::shared_ptr<Worker>& worker : context.workers) {
      queues_->try_emplace(worker.get(), *choices_, *worker, limits);
    }
    for (const Choice& choice : choices_->list) {
      if (choice.stack) {
        owned_.push_back(&choice);
      }
    }
    const auto keen = std::ranges::find_if(
        owned_, [](const Choice* choice) { return choice->traits.prefers_own_memory; });
    allocator_ = (keen != owned_.end() ? (*keen)->stack : choices_->tcp).get();
  }

  Error prepare() override {
    for (const Choice* choice : owned_) {
      if (Error error = choice->candidate->check_options()) {
        return error;
      }
    }
    return choices_->tcp->prepare();
  }

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    Result<std::unique_ptr<ServerSocket>> listener = choices_->tcp->listen(address);
    if (listener) {
      *listener = std::make_unique<ChannelListener>(std::move(*listener), queues_);
    }
    return listener;
  }

  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return std::make_unique<DialledSocket>(*choices_, worker, options);
  }

  void drain(Worker& worker, Task done) override {
    queues_->at(&worker).close();
    drain_from(0, worker, std::move(done));
  }

  Buffer allocate(size_t size) override { return allocator_->allocate(size); }

  // Any of the stacks may come to carry the memory, except one that cannot work on this host.
  Error pin(const Buffer& memory) override {
    for (const Choice* choice : owned_) {
      if (Error error = choice->candidate->check_host() ? Error() : choice->stack->pin(memory)) {
        return error;
      }
    }
    return choices_->tcp->pin(memory);
  }

  StackStats stats() const override {
    StackStats sum = choices_->tcp->stats();
    sum.copied_bytes += choices_->copied_bytes;
    for (const Choice* choice : owned_) {
      sum += choice->stack->stats();
    }
    return sum;
  }

 private:
  // TCP is last, since a candidate may hold channels until it has drained.
  void drain_from(size_t index, Worker& worker, Task done) {
    if (index == owned_.size()) {
      choices_->tcp->drain(worker, std::move(done));
      return;
    }
    owned_[index]->stack->drain(worker, [this, index, &worker, done = std::move(done)]() mutable {
      drain_from(index + 1, worker, std::move(done));
    });
  }

  const std::unique_ptr<Choices> choices_;
  std::vector<const Choice*> owned_;  // The choices whose stacks are ours to look after.
  NetworkStack* allocator_ = nullptr;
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
  choices->falls_back = false;
  return std::make_shared<selection::AutoStack>(context, std::move(choices));
}

}  // namespace msgr
