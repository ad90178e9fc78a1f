#include "msg/async/rdma/setup/Negotiation.h"

#include "msg/async/rdma/stream/EndpointSocket.h"

namespace msgr::rdma {
namespace {

bool blames_path(Errc code) {
  return code == Errc::unreachable || code == Errc::device_failed || code == Errc::over_limit;
}

/// What dialling and accepting have in common.
class Negotiation : public CandidateAttempt, protected SideChannel::Handler {
 public:
  Negotiation(WorkerContext& context, std::unique_ptr<ConnectedSocket> channel,
              Candidate::Done done)
      : context_(context),
        peer_(channel->info().peer),
        channel_(std::make_unique<SideChannel>(std::move(channel), static_cast<Handler&>(*this))),
        done_(std::move(done)) {}

  ~Negotiation() override {
    if (endpoint_) {
      endpoint_->close();
    }
  }

  Error on_timeout() override {
    Error error(Errc::timed_out,
                peer_.to_string() +
                    (channel_ ? " sent no RDMA hello in time; check that it runs msgr"
                              : " answers over TCP, but no RDMA packet got through in time; check "
                                "the fabric, the MTUs, and that firewalls pass UDP port 4791"));
    fail(error);
    return error;
  }

 protected:
  /// The endpoint has opened. Returns what to pass to `done`.
  virtual std::unique_ptr<ConnectedSocket> make_socket() = 0;

  /// Hands the channel to the endpoint, and finishes when that has opened or failed.
  void prove_path() {
    endpoint_->prove_path(std::move(channel_), [this] {
      if (endpoint_->was_opened()) {
        done_(make_socket());
      } else {
        done_(endpoint_->error());
      }
    });
  }

  /// Tells the peer why, unless the channel has been closed or handed on.
  void fail(const Error& error) {
    if (channel_) {
      channel_->send(Refusal::from(error));
      channel_->close();
    }
    done_(error);
  }

  void on_channel_failed(const Error& error) override { fail(error); }

  WorkerContext& context_;
  const SocketAddress peer_;
  std::unique_ptr<SideChannel> channel_;
  std::shared_ptr<Endpoint> endpoint_;

 private:
  Candidate::Done done_;
};

class Dial final : public Negotiation {
 public:
  Dial(WorkerContext& context, std::unique_ptr<ConnectedSocket> channel,
       CandidateDialOptions options, Candidate::Done done)
      : Negotiation(context, std::move(channel), std::move(done)), options_(std::move(options)) {}

 private:
  void on_channel_open() override {
    Result<std::shared_ptr<Endpoint>> endpoint =
        context_.create_endpoint(channel_->local(), std::nullopt, false);
    if (!endpoint) {
      channel_->close();
      fail(endpoint.error());
      return;
    }
    endpoint_ = *std::move(endpoint);
    endpoint_->hello().flags |= (options_.dial.daemon ? QueuePairHello::daemon : 0) |
                                (options_.probe ? QueuePairHello::probe : 0);
    channel_->send(endpoint_->hello());
  }

  void on_record(const Record& record) override {
    const auto* hello = std::get_if<QueuePairHello>(&record);
    if (hello == nullptr) {
      channel_->close();
      fail(std::get<Refusal>(record).to_error(peer_.to_string()));
    } else if (const Error error = endpoint_->connect(*hello, *channel_, true)) {
      fail(error);
    } else {
      prove_path();
    }
  }

  void on_foreign_bytes() override {
    channel_->close();
    fail({Errc::stack_mismatch, peer_.to_string() + " speaks only TCP"});
  }

  std::unique_ptr<ConnectedSocket> make_socket() override {
    if (!options_.probe) {
      endpoint_->on_failure([report = std::move(options_.on_path_failed)](const Error& error) {
        if (blames_path(error.code())) {
          report(error);
        }
      });
    }
    return std::make_unique<EndpointSocket>(std::move(endpoint_));
  }

  CandidateDialOptions options_;
};

class Acceptance final : public Negotiation {
 public:
  using Negotiation::Negotiation;

  bool awaits_hello() const override { return channel_ != nullptr; }

 private:
  Error answer(const QueuePairHello& hello) {
    Result<std::shared_ptr<Endpoint>> endpoint = context_.create_endpoint(
        channel_->local(), hello.fabric, !hello.has(QueuePairHello::daemon));
    if (!endpoint) {
      return endpoint.error();
    }
    endpoint_ = *std::move(endpoint);
    if (Error error = endpoint_->connect(hello, *channel_, false)) {
      return error;
    }
    probe_ = hello.has(QueuePairHello::probe);
    channel_->send(endpoint_->hello());
    prove_path();
    return {};
  }

  void on_record(const Record& record) override {
    const auto* hello = std::get_if<QueuePairHello>(&record);
    if (const Error error = hello != nullptr
                                ? answer(*hello)
                                : std::get<Refusal>(record).to_error(peer_.to_string())) {
      fail(error);
    }
  }

  // Only `async+rdma` gets here, since it takes every channel.
  void on_foreign_bytes() override {
    fail(
        {Errc::stack_mismatch,
         "the dialler speaks TCP, and the listener's ms_type is async+rdma; use async+auto, or the "
         "same ms_type at both ends"});
  }

  std::unique_ptr<ConnectedSocket> make_socket() override {
    return probe_ ? nullptr : std::make_unique<EndpointSocket>(std::move(endpoint_));
  }

  bool probe_ = false;
};

}  // namespace

std::unique_ptr<CandidateAttempt> start_dial(WorkerContext& context,
                                             std::unique_ptr<ConnectedSocket> channel,
                                             CandidateDialOptions options, Candidate::Done done) {
  return std::make_unique<Dial>(context, std::move(channel), std::move(options), std::move(done));
}

std::unique_ptr<CandidateAttempt> start_accept(WorkerContext& context,
                                               std::unique_ptr<ConnectedSocket> channel,
                                               Candidate::Done done) {
  return std::make_unique<Acceptance>(context, std::move(channel), std::move(done));
}

}  // namespace msgr::rdma
