#pragma once

#include <memory>

#include "msg/async/Candidate.h"
#include "msg/async/rdma/setup/WorkerContext.h"

namespace msgr::rdma {

/// What dialling and accepting have in common: the two ends exchange hellos on the side channel,
/// and then their endpoints prove the path. Destroying it closes an endpoint that it still has.
class Negotiation : public CandidateAttempt, protected SideChannel::Handler {
 public:
  ~Negotiation() override;

  Error on_timeout() override;

 protected:
  Negotiation(WorkerContext& context, std::unique_ptr<ConnectedSocket> channel,
              Candidate::Done done);

  /// The endpoint has opened. Returns what to pass to `done`.
  virtual std::unique_ptr<ConnectedSocket> make_socket() = 0;

  /// Hands the channel to the endpoint, and finishes when that has opened or failed.
  void prove_path();
  /// Tells the peer why, unless the channel has been closed or handed on.
  void fail(const Error& error);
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
  void on_channel_open() override;
  void on_record(const Record& record) override;
  void on_foreign_bytes() override;
  std::unique_ptr<ConnectedSocket> make_socket() override;

  CandidateDialOptions options_;
};

/// The listener's side. It sends nothing, and makes no queue pair, until the whole hello has come.
class Acceptance final : public Negotiation {
 public:
  Acceptance(WorkerContext& context, std::unique_ptr<ConnectedSocket> channel, Candidate::Done done)
      : Negotiation(context, std::move(channel), std::move(done)) {}

  bool awaits_hello() const override { return channel_ != nullptr; }

 private:
  void on_record(const Record& record) override;
  void on_foreign_bytes() override;
  std::unique_ptr<ConnectedSocket> make_socket() override;
  Error answer(const QueuePairHello& hello);

  bool probe_ = false;
};

}  // namespace msgr::rdma
