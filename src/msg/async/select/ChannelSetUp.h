#pragma once

#include <memory>
#include <optional>

#include "msg/async/select/PeekedSocket.h"

namespace msgr::selection {

/// Takes one TCP connection, the channel, to the point where there is a socket for the messenger:
/// it waits for the channel, gives it to a candidate, and keeps the deadline. It belongs to one
/// worker. Destroying it abandons the set-up.
class ChannelSetUp {
 public:
  struct Outcome {
    /// Null after an error, and for the listener of a probe.
    std::unique_ptr<ConnectedSocket> socket{};
    Error error{};
    /// TCP got through, so an error is the candidate's.
    bool reached_peer = false;
  };
  /// Called once, in a task of its own, so it may destroy the set-up.
  using Done = Callback<void(Outcome)>;

  virtual ~ChannelSetUp() = default;

 protected:
  ChannelSetUp(Choices& choices, Worker& worker, std::unique_ptr<ConnectedSocket> tcp, Done done);

  /// The channel has opened or has read more, and is still here.
  virtual void on_channel_news() = 0;

  void set_deadline(Duration timeout) { deadline_->set(worker_.now() + timeout); }
  std::unique_ptr<ConnectedSocket> take_channel(bool as_plain_tcp);
  void finish(Result<std::unique_ptr<ConnectedSocket>> result);
  Candidate::Done finisher();

  Choices& choices_;
  Worker& worker_;

 private:
  void step();
  void on_deadline();

  const SocketAddress peer_;
  const std::unique_ptr<Deferred> step_;
  const std::unique_ptr<Timer> deadline_;
  Done done_;
  std::optional<Outcome> outcome_;

 protected:
  // These are last, so that they are destroyed while they can still call finish() or schedule.
  std::unique_ptr<PeekedSocket> channel_;
  std::unique_ptr<CandidateAttempt> attempt_;
};

/// One try to reach a peer through one candidate, on a new channel.
class ChannelDial final : public ChannelSetUp {
 public:
  ChannelDial(Choices& choices, Worker& worker, const Choice& choice, const DialOptions& options,
              bool probe, Done done);

 private:
  void on_channel_news() override;

  const Choice& choice_;
  const DialOptions options_;
  const bool probe_;
};

/// An accepted channel. Nothing is sent on it until its first bytes show what the dialler speaks.
class ChannelAccept final : public ChannelSetUp {
 public:
  ChannelAccept(Choices& choices, Worker& worker, std::unique_ptr<ConnectedSocket> tcp, Done done);

  /// Whether any delay is the dialler's doing.
  bool awaits_hello() const { return channel_ || (attempt_ && attempt_->awaits_hello()); }

 private:
  void on_channel_news() override;
};

}  // namespace msgr::selection
