#include "msg/async/rdma/RdmaStack.h"

#include "msg/async/posix/PosixStack.h"
#include "msg/async/rdma/setup/DialledSocket.h"

namespace msgr::rdma {
namespace {

using WorkerContexts = std::map<const Worker*, std::shared_ptr<WorkerContext>>;

/// Puts each accepted TCP socket through the handshake, on the worker that was chosen for it.
class AcceptRelay final : public AcceptEvents {
 public:
  AcceptRelay(std::weak_ptr<const WorkerContexts> worker_contexts,
              std::shared_ptr<AcceptEvents> user)
      : worker_contexts_(std::move(worker_contexts)), user_(std::move(user)) {}

  Worker& choose_worker() override { return user_->choose_worker(); }

  void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) override {
    if (const std::shared_ptr<const WorkerContexts> worker_contexts = worker_contexts_.lock()) {
      worker_contexts->at(&worker)->accept(std::move(socket), user_);
    }
  }

 private:
  std::weak_ptr<const WorkerContexts> worker_contexts_;
  std::shared_ptr<AcceptEvents> user_;
};

class RdmaListener final : public ServerSocket {
 public:
  RdmaListener(std::unique_ptr<ServerSocket> tcp,
               std::weak_ptr<const WorkerContexts> worker_contexts)
      : tcp_(std::move(tcp)), worker_contexts_(std::move(worker_contexts)) {}

  SocketAddress address() const override { return tcp_->address(); }

  void start(Worker& worker, std::shared_ptr<AcceptEvents> events) override {
    tcp_->start(worker, std::make_shared<AcceptRelay>(worker_contexts_, std::move(events)));
  }

 private:
  std::unique_ptr<ServerSocket> tcp_;
  std::weak_ptr<const WorkerContexts> worker_contexts_;
};

class RdmaStack final : public NetworkStack {
 public:
  RdmaStack(const StackContext& context, const RdmaSettings& settings,
            std::shared_ptr<NetworkStack> tcp, bool automatic)
      : state_(context, settings, std::move(tcp), automatic) {
    const size_t workers = context.workers.size();
    for (const std::shared_ptr<Worker>& worker : context.workers) {
      (*worker_contexts_)[worker.get()] = std::make_shared<WorkerContext>(
          state_, *worker, HandshakeLimit::Limits::from(context.config, workers));
    }
  }

  Error prepare() override {
    const auto devices = state_.devices.usable_devices();
    if (!devices) {
      return state_.automatic ? Error() : devices.error();
    }
    const Result<MemoryPlan> plan = state_.memory.plan(*devices->front());
    // A limit that even the smallest defaults exceed only means that every dial falls back.
    return state_.automatic && !state_.settings.pools_set_by_hand ? Error() : plan.error();
  }

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    Result<std::unique_ptr<ServerSocket>> tcp = state_.tcp->listen(address);
    if (!tcp) {
      return tcp;
    }
    if (!state_.automatic) {
      // A list of its own leaves no device open, so the process may still fork before it starts.
      DeviceList devices(state_.settings.filter);
      if (Error error = address.is_wildcard() ? devices.usable_devices().error()
                                              : devices.route_for(address).error()) {
        return error;
      }
    }
    return std::unique_ptr<ServerSocket>(
        std::make_unique<RdmaListener>(*std::move(tcp), worker_contexts_));
  }

  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return std::make_unique<DialledSocket>(*worker_contexts_->at(&worker), options);
  }

  void drain(Worker& worker, Task done) override {
    worker_contexts_->at(&worker)->drain(std::move(done));
  }

  Buffer allocate(size_t size) override {
    return size == 0 ? Buffer() : state_.memory.allocate(size);
  }

  // Which device will carry the memory is not known yet, so all of them pin it.
  Error pin(const Buffer& memory) override {
    const auto devices = state_.devices.usable_devices();
    if (!devices) {
      return state_.automatic ? Error() : devices.error();
    }
    Error failure;
    bool pinned = memory.empty();
    for (const std::shared_ptr<Device>& device : *devices) {
      failure =
          memory.empty() ? Error() : state_.memory.pin_for_user(device, *memory.registration());
      pinned = pinned || !failure;
    }
    return pinned ? Error() : failure;
  }

  StackStats stats() const override {
    StackStats stats = state_.tcp->stats();
    stats.pinned_bytes = state_.memory.pinned_bytes();
    stats.quarantined_bytes = state_.memory.quarantined_bytes();
    for (const auto& [worker, worker_context] : *worker_contexts_) {
      stats.copied_bytes += worker_context->tallies().copied_bytes.get();
      stats.credit_stalls += worker_context->tallies().credit_stalls.get();
      stats.queue_pairs += worker_context->tallies().queue_pairs.get();
    }
    return stats;
  }

 private:
  StackState state_;
  const std::shared_ptr<WorkerContexts> worker_contexts_ = std::make_shared<WorkerContexts>();
};

Result<std::shared_ptr<NetworkStack>> make_stack(const StackContext& context, bool automatic) {
  const Result<RdmaSettings> settings = RdmaSettings::read(context.config);
  if (!settings) {
    return settings.error();
  }
  Result<std::shared_ptr<NetworkStack>> tcp = make_posix_stack(context);
  if (!tcp) {
    return tcp;
  }
  return std::shared_ptr<NetworkStack>(
      std::make_shared<RdmaStack>(context, *settings, *std::move(tcp), automatic));
}

}  // namespace
}  // namespace msgr::rdma

namespace msgr {

Result<std::shared_ptr<NetworkStack>> make_rdma_stack(const StackContext& context) {
  return rdma::make_stack(context, false);
}

Result<std::shared_ptr<NetworkStack>> make_auto_stack(const StackContext& context) {
  return rdma::make_stack(context, true);
}

}  // namespace msgr
