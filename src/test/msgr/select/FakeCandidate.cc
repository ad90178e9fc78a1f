#include "test/msgr/select/FakeCandidate.h"

#include <optional>

namespace msgr::test {
namespace {

class FakeSocket final : public ConnectedSocket, private SocketEvents {
 public:
  /// `on_greeted` gets the last byte of the peer's hello or answer. A listener has no `dial`.
  FakeSocket(FakeCandidate& fake, Worker& worker, std::unique_ptr<ConnectedSocket> channel,
             std::optional<CandidateDialOptions> dial, Callback<void(Result<char>)> on_greeted)
      : fake_(fake),
        channel_(std::move(channel)),
        dial_(std::move(dial)),
        on_greeted_(std::move(on_greeted)),
        greeting_(Buffer::allocate(fake.traits.hello_prefix.size() + 1)),
        announce_(worker.make_deferred([this] { announce(); })) {
    channel_->start(*this);
    channel_->receive_into(greeting_);
  }

  void greet(char last) {
    BufferList bytes = Buffer::copy_of(fake_.traits.hello_prefix + last);
    channel_->send(bytes);
  }

  void start(SocketEvents& events) override {
    user_ = &events;
    announce_->schedule();
  }
  void send(BufferList& bytes) override {
    if (dial_ && fake_.breaks.exchange(false)) {
      end_ = {Errc::unreachable, fake_.name + " broke"};
      dial_->on_path_failed(end_);
      channel_->close();
      announce_->schedule();
    }
    channel_->send(bytes);
  }
  void receive_into(BufferList destination) override {
    channel_->receive_into(std::move(destination));
  }
  void set_receiving(bool receiving) override {
    receiving_ = receiving;
    channel_->set_receiving(receiving_ && announced_);
  }
  void shutdown() override { channel_->shutdown(); }
  void close() override {
    user_ = nullptr;
    channel_->close();
  }
  SocketInfo info() const override {
    SocketInfo info = channel_->info();
    info.stack = fake_.name;
    return info;
  }
  void watch_for_better_path() override { ++fake_.watches; }

  /// It expires with the socket.
  const std::shared_ptr<int> lifetime = std::make_shared<int>();

 private:
  void announce() {
    if (user_ != nullptr && !std::exchange(announced_, true)) {
      channel_->set_receiving(receiving_);
      user_->on_connected();
    }
    if (user_ != nullptr && end_) {
      std::exchange(user_, nullptr)->on_closed(end_);
    }
  }

  void conclude(Result<char> result) {
    channel_->set_receiving(false);
    const auto on_greeted = std::move(on_greeted_);
    on_greeted(std::move(result));
  }
  Error unknown_hello() const {
    return {Errc::stack_mismatch, "the peer does not know " + fake_.name};
  }

  void on_connected() override {
    if (dial_) {
      greet(dial_->probe ? 'p' : 'c');
    }
  }
  void on_data(Bytes bytes) override { user_->on_data(bytes); }
  void on_placed(size_t size) override {
    if (announced_) {
      user_->on_placed(size);
      return;
    }
    placed_ += size;
    const std::string_view text = as_text(greeting_.bytes()).substr(0, placed_);
    if (!fake_.traits.hello_prefix.starts_with(text.substr(0, greeting_.size() - 1))) {
      conclude(unknown_hello());
    } else if (placed_ == greeting_.size()) {
      conclude(text.back());
    }
  }
  void on_writable() override { user_->on_writable(); }
  void on_closed(Error reason) override {
    end_ = std::move(reason);
    if (on_greeted_) {
      conclude(unknown_hello());
    }
    announce_->schedule();
  }

  FakeCandidate& fake_;
  std::unique_ptr<ConnectedSocket> channel_;
  std::optional<CandidateDialOptions> dial_;
  Callback<void(Result<char>)> on_greeted_;
  Buffer greeting_;
  size_t placed_ = 0;
  std::unique_ptr<Deferred> announce_;
  SocketEvents* user_ = nullptr;
  Error end_;
  bool announced_ = false;
  bool receiving_ = true;
};

struct FakeAttempt final : CandidateAttempt {
  Error on_timeout() override {
    if (finish_late) {
      finish_late->schedule();
    }
    return {};
  }

  std::unique_ptr<FakeSocket> socket;
  std::unique_ptr<Deferred> finish_late;
};

class FakeStack final : public NetworkStack, private Candidate {
 public:
  FakeStack(const StackContext& context, FakeCandidate& fake)
      : fake_(fake), alone_(make_single_candidate_stack(context, "async+" + fake.name, *this)) {}

  Result<std::unique_ptr<ServerSocket>> listen(const SocketAddress& address) override {
    return alone_->listen(address);
  }
  std::unique_ptr<ConnectedSocket> connect(Worker& worker, const DialOptions& options) override {
    return alone_->connect(worker, options);
  }
  void drain(Worker& worker, Task done) override {
    worker.post([this, &worker, done = std::move(done)]() mutable {
      ++fake_.drains;
      alone_->drain(worker, std::move(done));
    });
  }
  Buffer allocate(size_t size) override {
    ++fake_.allocations;
    return NetworkStack::allocate(size);
  }
  Error pin(const Buffer& /*memory*/) override {
    ++fake_.pins;
    return failure_if(fake_.refuses, " cannot pin");
  }
  StackStats stats() const override {
    return {.pinned_bytes = 10, .metrics = {{.name = fake_.name + "_x", .help = "X.", .value = 1}}};
  }
  Candidate* candidate() override { return this; }

 private:
  Error failure_if(bool condition, const char* text) const {
    return condition ? Error(Errc::unreachable, fake_.name + text) : Error();
  }

  CandidateTraits traits() const override { return fake_.traits; }
  Error check_options() override { return failure_if(fake_.bad_options, " is set up wrongly"); }
  Error check_host() override { return failure_if(fake_.host_unfit, " has no device"); }
  Error check_peer(const SocketAddress& /*peer*/, const SocketAddress& /*local*/) override {
    ++fake_.peer_checks;
    return failure_if(fake_.peer_too_far, " does not reach that far");
  }

  std::unique_ptr<CandidateAttempt> dial(Worker& worker, std::unique_ptr<ConnectedSocket> channel,
                                         CandidateDialOptions options, Done done) override {
    ++fake_.dials;
    fake_.probes += options.probe ? 1 : 0;
    if (Error error = failure_if(fake_.fails_at_once, " failed at once")) {
      done(std::move(error));
      return nullptr;
    }
    auto attempt = std::make_unique<FakeAttempt>();
    if (fake_.finishes_late) {
      attempt->socket = std::make_unique<FakeSocket>(
          fake_, worker, std::move(channel), std::move(options), [](const Result<char>&) {});
      attempt->finish_late =
          worker.make_deferred([this, &socket = attempt->socket, done = std::move(done)] {
            const std::weak_ptr<int> lifetime = socket->lifetime;
            done({std::move(socket)});
            fake_.destroyed_within_done = lifetime.expired();
          });
      return attempt;
    }
    attempt->socket = std::make_unique<FakeSocket>(
        fake_, worker, std::move(channel), std::move(options),
        [this, &socket = attempt->socket, done = std::move(done)](const Result<char>& answer) {
          if (Error error = answer ? failure_if(*answer != 'y', " was refused") : answer.error()) {
            done(std::move(error));
          } else {
            done({std::move(socket)});
          }
        });
    return attempt;
  }

  std::unique_ptr<CandidateAttempt> accept(Worker& worker, std::unique_ptr<ConnectedSocket> channel,
                                           Done done) override {
    ++fake_.accepts;
    auto attempt = std::make_unique<FakeAttempt>();
    attempt->socket = std::make_unique<FakeSocket>(
        fake_, worker, std::move(channel), std::nullopt,
        [this, &socket = attempt->socket, done = std::move(done)](const Result<char>& hello) {
          const Error error = hello ? failure_if(fake_.refuses, " refuses") : hello.error();
          if (hello) {
            socket->greet(error ? 'n' : 'y');
          }
          if (error) {
            done(error);
          } else {
            done({*hello == 'p' ? nullptr : std::move(socket)});
          }
        });
    return attempt;
  }

  FakeCandidate& fake_;
  const std::shared_ptr<NetworkStack> alone_;
};

}  // namespace

StackFactory FakeCandidate::factory() {
  return [this](const StackContext& context) -> Result<std::shared_ptr<NetworkStack>> {
    return {std::make_shared<FakeStack>(context, *this)};
  };
}

}  // namespace msgr::test
