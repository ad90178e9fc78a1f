#include "msg/async/rdma/RdmaStack.h"

#include <map>

#include "msg/async/rdma/setup/Negotiation.h"

namespace msgr::rdma {
namespace {

class RdmaStack final : public NetworkStack, private Candidate {
 public:
  RdmaStack(const StackContext& context, const RdmaSettings& settings)
      : state_(context, settings),
        channels_(make_single_candidate_stack(context, "async+rdma", *this)) {
    for (const std::shared_ptr<Worker>& worker : context.workers) {
      workers_[worker.get()] = std::make_unique<WorkerContext>(state_, *worker);
    }
  }

  Error prepare() override {
    const auto devices = state_.devices.usable_devices();
    return devices ? state_.memory.plan(*devices->front()).error() : devices.error();
  }

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    return if_routable(channels_->listen(address), address);
  }
  Result<std::unique_ptr<ServerSocket>> listen_shared(const SocketAddress& address) override {
    return if_routable(channels_->listen_shared(address), address);
  }

  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return channels_->connect(worker, options);
  }

  void drain(Worker& worker, Task done) override {
    channels_->drain(worker, [this, &worker, done = std::move(done)]() mutable {
      workers_.at(&worker)->drain(std::move(done));
    });
  }

  Buffer allocate(size_t size) override {
    return size == 0 ? Buffer() : state_.memory.allocate(size);
  }

  // Which device will carry the memory is not known yet, so all of them pin it.
  Error pin(const Buffer& memory) override {
    const auto devices = state_.devices.usable_devices();
    if (!devices || memory.empty()) {
      return devices.error();
    }
    Error failure;
    bool pinned = false;
    for (const std::shared_ptr<Device>& device : *devices) {
      failure = state_.memory.pin_for_user(device, *memory.registration());
      pinned = pinned || !failure;
    }
    return pinned ? Error() : failure;
  }

  StackStats stats() const override {
    StackStats stats = channels_->stats();
    stats.pinned_bytes = state_.memory.pinned_bytes();
    stats.bulk_queue_pairs = state_.bulk_queue_pairs;
    stats.quarantined_bytes = state_.memory.quarantined_bytes();
    for (const auto& [worker, context] : workers_) {
      stats.copied_bytes += context->tallies().copied_bytes.get();
      stats.credit_stalls += context->tallies().credit_stalls.get();
      stats.queue_pairs += context->tallies().queue_pairs.get();
    }
    return stats;
  }

  Candidate* candidate() override { return this; }

 private:
  Result<std::unique_ptr<ServerSocket>> if_routable(Result<std::unique_ptr<ServerSocket>> listener,
                                                    const SocketAddress& address) const {
    if (!listener) {
      return listener;
    }
    // A list of its own leaves no device open, so the process may still fork before it starts.
    DeviceList devices(state_.settings.filter);
    if (Error error = address.is_wildcard() ? devices.usable_devices().error()
                                            : devices.route_for(address).error()) {
      return error;
    }
    return listener;
  }

  CandidateTraits traits() const override {
    return {.hello_prefix = std::string(kRecordMagic),
            .dial_timeout = state_.settings.path_timeout,
            .retry_interval = state_.settings.probe_interval,
            .prefers_own_memory = true};
  }

  // Pools that were sized by hand must fit the locked-memory limit. If even the smallest default
  // sizes do not fit, that is the host's lack, and each dial reports it.
  Error check_options() override {
    if (check_host()) {
      return {};
    }
    Error error = prepare();
    return state_.settings.pools_set_by_hand ? error : Error();
  }

  Error check_host() override { return state_.devices.usable_devices().error(); }

  Error check_peer(const SocketAddress& /*peer*/, const SocketAddress& local) override {
    return local == SocketAddress() ? Error() : state_.devices.route_for(local).error();
  }

  std::unique_ptr<CandidateAttempt> dial(Worker& worker, std::unique_ptr<ConnectedSocket> channel,
                                         CandidateDialOptions options, Done done) override {
    return start_dial(*workers_.at(&worker), std::move(channel), std::move(options),
                      std::move(done));
  }

  std::unique_ptr<CandidateAttempt> accept(Worker& worker, std::unique_ptr<ConnectedSocket> channel,
                                           Done done) override {
    return start_accept(*workers_.at(&worker), std::move(channel), std::move(done));
  }

  StackState state_;
  std::map<const Worker*, std::unique_ptr<WorkerContext>> workers_;
  /// Listens and dials over TCP, and gives each side channel to accept() or dial().
  const std::shared_ptr<NetworkStack> channels_;
};

}  // namespace
}  // namespace msgr::rdma

namespace msgr {

Result<std::shared_ptr<NetworkStack>> make_rdma_stack(const StackContext& context) {
  const Result<rdma::RdmaSettings> settings = rdma::RdmaSettings::read(context.config);
  if (!settings) {
    return settings.error();
  }
  return {std::make_shared<rdma::RdmaStack>(context, *settings)};
}

}  // namespace msgr
