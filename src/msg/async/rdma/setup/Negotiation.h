#pragma once

#include "msg/async/rdma/setup/WorkerContext.h"

namespace msgr::rdma {

/// What dialling and accepting have in common: a side channel, then an endpoint, within a deadline.
/// Destroying one abandons it.
class Negotiation : protected SideChannel::Listener {
 public:
  explicit Negotiation(WorkerContext& worker_context);
  ~Negotiation() override;

 protected:
  /// Runs once, on a stack of its own, and may destroy this. There is an endpoint or an error, or
  /// neither if the channel carries plain TCP.
  virtual void on_finished() = 0;

  void set_deadline(Duration timeout);
  /// Hands the channel to the endpoint, and finishes when that has opened or failed.
  void prove_path();
  void finish(Error error = {});
  void on_channel_failed(const Error& error) override { finish(error); }

  WorkerContext& worker_context_;
  SocketAddress peer_;
  std::unique_ptr<SideChannel> channel_;
  std::shared_ptr<Endpoint> endpoint_;
  Error error_;

 private:
  void on_deadline();

  std::unique_ptr<Timer> deadline_;
  std::unique_ptr<Deferred> finisher_;
  bool finished_ = false;
};

/// One attempt to reach a peer by RDMA.
class Dial final : private Negotiation {
 public:
  struct Outcome {
    std::shared_ptr<Endpoint> endpoint;
    Error error;
    /// TCP got through, so the failure is RDMA's.
    bool reached_peer;
  };

  /// `done` may destroy the Dial.
  Dial(WorkerContext& worker_context, const DialOptions& options, bool probe,
       Callback<void(Outcome)> done);

 private:
  void on_channel_open() override;
  void on_record(const Record& record) override;
  void on_foreign_bytes() override;
  void on_finished() override;

  uint16_t flags_;
  bool reached_peer_ = false;
  Callback<void(Outcome)> done_;
};

/// An accepted TCP connection. It says nothing, and makes no queue pair, until the first bytes
/// have shown what the dialler speaks.
class Acceptance final : private Negotiation {
 public:
  /// Null if nothing came of it. It may destroy the Acceptance.
  using Done = Callback<void(std::unique_ptr<ConnectedSocket>)>;

  explicit Acceptance(WorkerContext& worker_context) : Negotiation(worker_context) {}
  void start(std::unique_ptr<ConnectedSocket> tcp, Done done);
  /// Once the dialler has spoken, the rest is up to us and the fabric.
  bool has_heard() const { return heard_; }

 private:
  void on_record(const Record& record) override;
  void on_foreign_bytes() override;
  void on_finished() override;
  Error answer(const QueuePairHello& hello);

  bool heard_ = false;
  bool probe_ = false;
  Done done_;
};

}  // namespace msgr::rdma
