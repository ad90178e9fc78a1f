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
        channel_(std::move(channel)),
        worker_(worker),
        done_(std::move(done)) {
    channel_->start(*this);
  }

  void on_data(Bytes bytes) final {
    if (finished_) {
      return;
    }
    input_ += as_text(bytes).substr(0, 2 * sizeof(Answer) - input_.size());
    const std::string_view start = std::string_view(input_).substr(0, kPrefix.size());
    if (std::equal(start.begin(), start.end(), kPrefix.begin())) {
      on_input();
    } else {
      on_other_stack();
    }
  }
  void on_placed(size_t /*size*/) final {}
  void on_writable() final {
    if (!unsent_.empty()) {
      channel_->send(unsent_);
    }
  }

 protected:
  virtual void on_input() = 0;
  virtual void on_other_stack() = 0;

  /// The message at `offset` of the channel, once all of it has come.
  template <typename Message>
  std::optional<Message> received(size_t offset = 0) const {
    if (input_.size() < offset + sizeof(Message)) {
      return std::nullopt;
    }
    Message message;
    std::memcpy(&message, &input_[offset], sizeof message);
    return message;
  }
  void send(const auto& message) {
    unsent_.append(Buffer::copy_of(std::as_bytes(std::span(&message, 1))));
    channel_->send(unsent_);
  }

  Error check_errands() const {
    return context_->errands.is_congested()
               ? Error(Errc::over_limit, "peers on this host have stalled too many system calls")
               : Error();
  }

  /// It also publishes our beacon, which the peer looks for once it has our next message.
  Error make_parts(const Descriptor& memory, Side side, PeerSocket socket) {
    Result<SharedMemory> mapped = SharedMemory::map(memory, side);
    if (!mapped) {
      return mapped.error();
    }
    if (context_->single_copy != SingleCopy::never) {
      same_user_peer_ = same_user_peer(socket.handle());
    }
    const SocketInfo info = channel_->info();
    parts_.emplace(*std::move(mapped), std::move(socket), info.local, info.peer);
    if (same_user_peer_) {
      parts_->memory.outgoing().control->beacon_address =
          parts_->beacon.emplace(acceptor_secret_).address();
    }
    return {};
  }
  void look_for_beacon() {
    if (same_user_peer_ && !context_->has_unreadable_memory(*same_user_peer_)) {
      RingControl& control = *parts_->memory.incoming().control;
      parts_->peer_process =
          PeerProcess::open(*same_user_peer_, control.beacon_address, acceptor_secret_);
      control.takes_offers = parts_->peer_process ? 1 : 0;
    }
  }
  bool has_parts() const { return parts_.has_value(); }

  void finish(Result<std::unique_ptr<ConnectedSocket>> result) {
    if (!std::exchange(finished_, true)) {
      done_(std::move(result));
    }
  }
  void succeed() { finish({std::make_unique<ShmSocket>(context_, worker_, *std::move(parts_))}); }

  std::string peer() const { return channel_->info().peer.to_string(); }

  const std::shared_ptr<ShmContext> context_;
  const std::unique_ptr<ConnectedSocket> channel_;
  Token acceptor_secret_{};

 private:
  Worker& worker_;
  const Candidate::Done done_;
  std::string input_;
  BufferList unsent_;
  bool finished_ = false;

  std::optional<SocketParts> parts_;
  std::optional<pid_t> same_user_peer_;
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

  // Other stacks answer before they close, so this is a listener that is full or going down.
  void on_closed(Error /*reason*/) override {
    finish(Error(Errc::connection_lost, peer() + " closed the connection during the set-up"));
  }

 private:
  Error send_hello() {
    if (Error error = check_errands()) {
      return error;
    }
    const Result<Token> name = random_token();
    const Result<Token> secret = random_token();
    if (!name || !secret) {
      return name ? secret.error() : name.error();
    }
    Result<Rendezvous> rendezvous = Rendezvous::open(*name, context_->errands);
    if (!rendezvous) {
      return rendezvous.error();
    }
    rendezvous_.emplace(*std::move(rendezvous));
    const SocketInfo info = channel_->info();
    hello_ = {kPrefix,
              probe_ ? Hello::kProbe : 0,
              *name,
              *secret,
              {channel_end(info.local), channel_end(info.peer)}};
    send(hello_);
    return {};
  }

  void on_other_stack() override {
    finish(Error(Errc::stack_mismatch, peer() + " does not speak shm"));
  }

  void on_input() override {
    const std::optional<Answer> answer = received<Answer>(has_parts() ? sizeof(Answer) : 0);
    if (!answer) {
      return;
    }
    if (answer->verdict != Verdict::agreed) {
      finish(refusal(*answer));
    } else if (has_parts()) {
      look_for_beacon();
      succeed();
    } else if (Error error = pass_memory()) {
      finish(std::move(error));
    }
  }

  // The acceptor greeted before it answered, so there is nothing to wait for. We make the memory,
  // since a descriptor that is never received counts against its sender's limit.
  Error pass_memory() {
    Result<Rendezvous::Caller> caller = rendezvous_->take_caller(hello_);
    rendezvous_.reset();
    if (!caller) {
      return caller.error();
    }
    const Result<Descriptor> memory = SharedMemory::create();
    if (Error error = memory ? caller->socket.send_memory(*memory) : memory.error()) {
      return error;
    }
    acceptor_secret_ = caller->secret;
    if (Error error = make_parts(*memory, Side::dialler, std::move(caller->socket))) {
      return error;
    }
    send(acceptor_secret_);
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
  Hello hello_{};
  std::optional<Rendezvous> rendezvous_;
};

/// It speaks last, so it finishes only when the dialler has closed the channel. Any delay is the
/// dialler's, so awaits_hello() stays true.
class AcceptAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

  void on_connected() override {}
  void on_closed(Error reason) override {
    if (!has_parts()) {
      finish(failure_ ? failure_ : Error(Errc::connection_lost, reason.message()));
    } else if ((received<Hello>()->flags & Hello::kProbe) != 0) {
      finish({nullptr});
    } else {
      succeed();
    }
  }

 private:
  // Only under async+shm. Our prefix lets a dialler on TCP name the cause too.
  void on_other_stack() override {
    if (!failure_) {
      answer({Errc::stack_mismatch,
              "it does not speak shm; give both ends the same ms_type, or async+auto"});
      channel_->shutdown();
    }
  }

  void on_input() override {
    const std::optional<Hello> hello = received<Hello>();
    if (!hello || failure_ || has_parts()) {
      return;
    }
    if (!socket_) {
      answer_hello(*hello);
    } else if (const std::optional<Token> echo = received<Token>(sizeof(Hello))) {
      answer(take_memory(*echo));
    }
  }

  void answer_hello(const Hello& hello) {
    const SocketInfo info = channel_->info();
    if (hello.ends != ChannelEnds{channel_end(info.peer), channel_end(info.local)}) {
      answer({Errc::unreachable, "it came through a proxy or a forwarded port"},
             Verdict::forwarded);
    } else if (Error error = greet(hello); error.code() == Errc::refused) {
      answer({Errc::connection_lost, "it has given up, or is on another host or network"},
             Verdict::unreachable);
    } else {
      answer(std::move(error));
    }
  }

  Error greet(const Hello& hello) {
    const Result<Token> secret = random_token();
    if (Error error = secret ? check_errands() : secret.error()) {
      return error;
    }
    acceptor_secret_ = *secret;
    Result<PeerSocket> socket =
        Rendezvous::call(hello.name, {hello.secret, *secret, hello.ends}, context_->errands);
    if (!socket) {
      return socket.error();
    }
    socket_.emplace(*std::move(socket));
    return {};
  }

  Error take_memory(const Token& echo) {
    if (echo != acceptor_secret_) {
      return {Errc::wrong_peer, "the dialler does not hold the Unix socket that it named"};
    }
    const Result<Descriptor> memory = socket_->receive_memory();
    if (Error error =
            memory ? make_parts(*memory, Side::acceptor, *std::move(socket_)) : memory.error()) {
      return error;
    }
    look_for_beacon();
    return {};
  }

  void answer(Error error, Verdict refusal = Verdict::failed) {
    Answer message{kPrefix, error ? refusal : Verdict::agreed, 0, {}};
    error.message().copy(message.cause.data(), message.cause.size());
    failure_ = std::move(error);
    send(message);
  }

  std::optional<PeerSocket> socket_;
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
