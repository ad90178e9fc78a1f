#include "msg/async/shm/SetUp.h"

#include "msg/async/shm/Rendezvous.h"
#include "msg/async/shm/ShmSocket.h"

namespace msgr::shm {
namespace {

/// What both ends do: exchange messages of fixed sizes on the channel, and build the socket.
class Attempt : public CandidateAttempt, public SocketEvents {
 public:
  Attempt(std::shared_ptr<ShmContext> context, Worker& worker,
          std::unique_ptr<ConnectedSocket> channel, Candidate::Done done)
      : context_(std::move(context)),
        worker_(worker),
        channel_(std::move(channel)),
        done_(std::move(done)) {
    channel_->start(*this);
  }

  void on_data(Bytes bytes) final {
    heard_ += as_text(bytes).substr(0, sizeof(Answer) - heard_.size());
    const std::string_view start = std::string_view(heard_).substr(0, kPrefix.size());
    if (finished_) {
      return;
    }
    if (std::equal(start.begin(), start.end(), kPrefix.begin())) {
      on_heard();
    } else {
      on_stranger();
    }
  }
  void on_placed(size_t /*size*/) final {}
  void on_writable() final {
    if (!unsent_.empty()) {
      channel_->send(unsent_);
    }
  }

 protected:
  virtual void on_heard() = 0;
  virtual void on_stranger() { finish(mismatch()); }

  /// The message at `offset` of the channel, once all of it has come.
  template <typename Message>
  std::optional<Message> heard(size_t offset = 0) const {
    if (heard_.size() < offset + sizeof(Message)) {
      return std::nullopt;
    }
    Message message;
    std::memcpy(&message, &heard_[offset], sizeof message);
    return message;
  }
  void say(const auto& message) {
    unsent_.append(Buffer::copy_of(std::as_bytes(std::span(&message, 1))));
    channel_->send(unsent_);
  }

  /// Before our next message, after which the peer looks for the beacon.
  Error make_parts(const Descriptor& memory, Side side, SocketHandle socket, const Token& token) {
    Result<SharedMemory> mapped = SharedMemory::map(memory, side);
    if (!mapped) {
      return mapped.error();
    }
    token_ = token;
    kindred_ = context_->single_copy == SingleCopy::never ? std::nullopt : kindred_peer(socket);
    const SocketInfo ends = channel_->info();
    parts_.emplace(*std::move(mapped), Doorbell(std::move(socket)), ends.local, ends.peer);
    if (kindred_) {
      parts_->memory.outgoing().control->beacon_address = parts_->beacon.emplace(token).address();
    }
    return {};
  }
  /// Once the peer has shown that it holds both the channel and the Unix socket.
  void look_for_beacon() {
    if (RingControl& control = *parts_->memory.incoming().control; kindred_) {
      parts_->peer_process = PeerProcess::open(*kindred_, control.beacon_address, token_);
      control.takes_offers = parts_->peer_process ? 1 : 0;
    }
  }
  bool has_parts() const { return parts_.has_value(); }
  const Token& token() const { return token_; }

  void finish(Result<std::unique_ptr<ConnectedSocket>> result) {
    if (!std::exchange(finished_, true)) {
      done_(std::move(result));
    }
  }
  void succeed() {
    if (!finished_) {
      finish({std::make_unique<ShmSocket>(context_, worker_, *std::move(parts_))});
    }
  }

  SocketInfo ends() const { return channel_->info(); }
  std::string peer() const { return ends().peer.to_string(); }
  Error mismatch() const { return {Errc::stack_mismatch, peer() + " does not speak shm"}; }
  ConnectedSocket& channel() { return *channel_; }

 private:
  const std::shared_ptr<ShmContext> context_;
  Worker& worker_;
  const std::unique_ptr<ConnectedSocket> channel_;
  const Candidate::Done done_;
  std::string heard_;
  BufferList unsent_;
  bool finished_ = false;

  std::optional<SocketParts> parts_;
  Token token_{};
  std::optional<pid_t> kindred_;
};

class DialAttempt final : public Attempt {
 public:
  DialAttempt(std::shared_ptr<ShmContext> context, Worker& worker,
              std::unique_ptr<ConnectedSocket> channel, bool probe, Candidate::Done done)
      : Attempt(std::move(context), worker, std::move(channel), std::move(done)), probe_(probe) {}

  void on_connected() override {
    if (Error error = send_hello()) {
      finish(std::move(error));
    }
  }

  // The acceptor closes the channel when it has read our last message.
  void on_closed(Error /*reason*/) override { has_parts() ? succeed() : finish(mismatch()); }

 private:
  Error send_hello() {
    const Result<Token> name = random_token();
    const Result<Token> secret = random_token();
    if (!name || !secret) {
      return name ? secret.error() : name.error();
    }
    Result<SocketHandle> listener = listen_at(*name);
    if (!listener) {
      return listener.error();
    }
    listener_ = *std::move(listener);
    secret_ = *secret;
    say(Hello{kPrefix, probe_ ? Hello::kProbe : 0, *name, secret_, channel_end(ends().local),
              channel_end(ends().peer)});
    return {};
  }

  void on_heard() override {
    if (const std::optional<Answer> answer = heard<Answer>(); answer && !has_parts()) {
      if (Error error = answer->verdict == Verdict::granted ? take_memory() : refusal(*answer)) {
        finish(std::move(error));
      }
    }
  }

  // The acceptor sent its grant before it answered, so there is nothing to wait for.
  Error take_memory() {
    Result<Granted> granted = take_grant(std::exchange(listener_, SocketHandle()), secret_);
    if (!granted) {
      return granted.error();
    }
    if (Error error = make_parts(granted->memory, Side::dialler, std::move(granted->socket),
                                 granted->secret)) {
      return error;
    }
    look_for_beacon();
    say(token());
    return {};
  }

  // The first two will not change soon, which is what Errc::stack_mismatch tells async+auto.
  Error refusal(const Answer& answer) const {
    if (answer.verdict == Verdict::forwarded) {
      return {Errc::stack_mismatch,
              peer() + " is reached through a proxy or a forwarded port, as into a container"};
    }
    if (answer.verdict == Verdict::unreachable) {
      return {Errc::stack_mismatch,
              peer() + " is on another host, or in a container with a network of its own"};
    }
    const std::string_view cause(answer.cause.begin(), std::ranges::find(answer.cause, '\0'));
    return {Errc::no_resources, peer() + " could not set up shared memory: " + printable(cause)};
  }

  const bool probe_;
  SocketHandle listener_;
  Token secret_{};
};

class AcceptAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

  // Until its last message, any delay is the dialler's.
  bool awaits_hello() const override { return true; }

  void on_connected() override {}
  void on_closed(Error reason) override {
    finish(failure_ ? failure_ : Error(Errc::connection_lost, reason.message()));
  }

 private:
  void on_heard() override {
    const std::optional<Hello> hello = heard<Hello>();
    if (!hello || failure_) {
      return;
    }
    if (!has_parts()) {
      answer(*hello);
    } else if (const std::optional<Token> echo = heard<Token>(sizeof(Hello))) {
      if (*echo != token()) {
        finish(Error(Errc::wrong_peer, "the dialler does not hold the Unix socket that it named"));
      } else if ((hello->flags & Hello::kProbe) != 0) {
        finish({nullptr});
      } else {
        look_for_beacon();
        succeed();
      }
    }
  }

  // Only under async+shm. Our prefix lets a dialler on TCP name the cause too.
  void on_stranger() override {
    if (!failure_) {
      failure_ = {Errc::stack_mismatch,
                  mismatch().message() + "; give both ends the same ms_type, or async+auto"};
      say(Answer{kPrefix, Verdict::failed, 0, {}});
      channel().shutdown();
    }
  }

  // After a refusal too, we wait for the dialler to close, or the answer might be lost.
  void answer(const Hello& hello) {
    Answer answer{kPrefix, Verdict::granted, 0, {}};
    if (hello.dialler != channel_end(ends().peer) || hello.acceptor != channel_end(ends().local)) {
      answer.verdict = Verdict::forwarded;
      failure_ = {Errc::unreachable, "it came through a proxy or a forwarded port"};
    } else if (failure_ = grant(hello); failure_.code() == Errc::refused) {
      answer.verdict = Verdict::unreachable;
      failure_ = {Errc::connection_lost, "it has given up, or is on another host or network"};
    } else if (failure_) {
      answer.verdict = Verdict::failed;
      failure_.message().copy(answer.cause.data(), answer.cause.size());
    }
    say(answer);
  }

  // The acceptor makes the memory, so that it never takes a descriptor from a stranger.
  Error grant(const Hello& hello) {
    Result<SocketHandle> socket = connect_to(hello.name);
    if (!socket) {
      return socket.error();
    }
    const Result<Token> secret = random_token();
    const Result<Descriptor> memory = SharedMemory::create();
    if (!secret || !memory) {
      return secret ? memory.error() : secret.error();
    }
    if (Error error = send_grant(*socket, {hello.secret, *secret}, *memory)) {
      return error;
    }
    return make_parts(*memory, Side::acceptor, *std::move(socket), *secret);
  }

  Error failure_;
};

}  // namespace

std::unique_ptr<CandidateAttempt> start_dial(std::shared_ptr<ShmContext> context, Worker& worker,
                                             std::unique_ptr<ConnectedSocket> channel, bool probe,
                                             Candidate::Done done) {
  return std::make_unique<DialAttempt>(std::move(context), worker, std::move(channel), probe,
                                       std::move(done));
}

std::unique_ptr<CandidateAttempt> start_accept(std::shared_ptr<ShmContext> context, Worker& worker,
                                               std::unique_ptr<ConnectedSocket> channel,
                                               Candidate::Done done) {
  return std::make_unique<AcceptAttempt>(std::move(context), worker, std::move(channel),
                                         std::move(done));
}

}  // namespace msgr::shm
