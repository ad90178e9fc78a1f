#include "msg/async/shm/ShmStack.h"

#include <cerrno>

#include "msg/async/shm/SetUp.h"
#include "msg/async/shm/SetUpWire.h"

namespace msgr::shm {
namespace {

class ShmStack final : public NetworkStack, private Candidate {
 public:
  explicit ShmStack(const StackContext& context)
      : context_(std::make_shared<ShmContext>(context.config)),
        channels_(make_single_candidate_stack(context, "async+shm", *this)) {}

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    return channels_->listen(address);
  }
  Result<std::unique_ptr<ServerSocket>> listen_shared(const SocketAddress& address) override {
    return channels_->listen_shared(address);
  }
  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return channels_->connect(worker, options);
  }
  void drain(Worker& worker, Task done) override { channels_->drain(worker, std::move(done)); }

  StackStats stats() const override {
    return {.copied_bytes = context_->total(&WorkerCommons::copied_bytes),
            .metrics = {{.name = "shm_single_copy_bytes",
                         .help = "Bytes read straight from the memory of a peer's process.",
                         .value = context_->total(&WorkerCommons::single_copy_bytes)},
                        {.name = "shm_doorbells",
                         .help = "System calls made to wake a peer on shared memory.",
                         .value = context_->total(&WorkerCommons::doorbells)}}};
  }

  Candidate* candidate() override { return this; }

 private:
  CandidateTraits traits() const override {
    return {.hello_prefix = std::string(kPrefix.begin(), kPrefix.end())};
  }

  // Only an address of this network namespace can be bound. If in doubt, the set-up will tell.
  Error check_peer(const SocketAddress& peer, const SocketAddress& /*local*/) override {
    const SocketAddress host = destination_of(peer).with_port(0);
    const SocketHandle probe(socket(host.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (probe && bind(probe.get(), host.native(), host.native_length()) != 0 &&
        errno == EADDRNOTAVAIL) {
      return {Errc::unreachable,
              peer.host() + " is another host, or a container with a network of its own"};
    }
    return {};
  }

  std::unique_ptr<CandidateAttempt> dial(Worker& worker, std::unique_ptr<ConnectedSocket> channel,
                                         CandidateDialOptions options, Done done) override {
    return start_dial(context_, worker, std::move(channel), options.probe, std::move(done));
  }
  std::unique_ptr<CandidateAttempt> accept(Worker& worker, std::unique_ptr<ConnectedSocket> channel,
                                           Done done) override {
    return start_accept(context_, worker, std::move(channel), std::move(done));
  }

  const std::shared_ptr<ShmContext> context_;
  const std::shared_ptr<NetworkStack> channels_;
};

}  // namespace
}  // namespace msgr::shm

namespace msgr {

Result<std::shared_ptr<NetworkStack>> make_shm_stack(const StackContext& context) {
  return {std::make_shared<shm::ShmStack>(context)};
}

}  // namespace msgr
