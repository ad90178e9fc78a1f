#include "UnixCandidate.h"

#include <unistd.h>

#include <cerrno>

#include "Name.h"

namespace unix_stack {
namespace {

using msgr::ConnectedSocket;
using msgr::Errc;
using msgr::Error;

// A greeting is the prefix and a token.
constexpr std::string_view kHelloPrefix = "msgrUNIX";
constexpr size_t kTokenBytes = 16;
constexpr size_t kGreetingBytes = kHelloPrefix.size() + kTokenBytes;

/// The peer chooses a token, so these names are kept apart from those of all other sockets.
Name name_of_token(std::string_view token) { return Name("msgr-token/" + std::string(token)); }

/// What both ends do: make a named socket, and send and read one greeting.
class Attempt : public msgr::CandidateAttempt, public msgr::SocketEvents {
 public:
  Attempt(msgr::Worker& worker, std::shared_ptr<Shared> shared,
          std::unique_ptr<ConnectedSocket> channel, msgr::Candidate::Done done)
      : done_(std::move(done)),
        worker_(worker),
        shared_(std::move(shared)),
        channel_(std::move(channel)) {
    while (token_.size() < kTokenBytes) {
      token_ += static_cast<char>('a' + worker.random() % 26);
    }
    channel_->start(*this);
  }
  ~Attempt() override {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
  }

  bool awaits_hello() const final { return heard_.size() < kGreetingBytes; }

  void on_data(msgr::Bytes bytes) final {
    if (!awaits_hello()) {
      return;
    }
    heard_ += msgr::as_text(bytes).substr(0, kGreetingBytes - heard_.size());
    if (!kHelloPrefix.starts_with(heard_.substr(0, kHelloPrefix.size()))) {
      done_(mismatch());
    } else if (!awaits_hello()) {
      on_greeting(name_of_token(heard_.substr(kHelloPrefix.size())));
    }
  }
  void on_placed(size_t /*size*/) final {}
  void on_writable() final {}  // A new TCP connection takes a whole greeting at once.

 protected:
  virtual void on_greeting(Name peer_name) = 0;

  bool open_named_socket() {
    descriptor_ = socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0);
    Name name = name_of_token(token_);
    return descriptor_ >= 0 && bind(descriptor_, name.native(), name.length) == 0;
  }

  void send_greeting() {
    msgr::BufferList greeting;
    greeting.append(std::string(kHelloPrefix) + token_);
    channel_->send(greeting);
  }

  /// The socket reports the channel's addresses, since the messenger knows its peers by those.
  std::unique_ptr<ConnectedSocket> make_socket(int connected) const {
    const msgr::SocketInfo tcp = channel_->info();
    return std::make_unique<UnixSocket>(
        worker_, shared_, connected,
        msgr::SocketInfo{.stack = "unix", .local = tcp.local, .peer = tcp.peer});
  }

  std::string peer() const { return channel_->info().peer.to_string(); }
  Error mismatch() const { return {Errc::stack_mismatch, peer() + " does not offer Unix sockets"}; }

  msgr::Candidate::Done done_;
  int descriptor_ = -1;

 private:
  msgr::Worker& worker_;
  std::shared_ptr<Shared> shared_;
  std::unique_ptr<ConnectedSocket> channel_;
  std::string token_;
  std::string heard_;
};

class DialAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

  void on_connected() override {
    if (open_named_socket() && listen(descriptor_, 1) == 0) {
      send_greeting();
    } else {
      done_(Error::from_errno(errno, "cannot listen on a Unix socket"));
    }
  }

  void on_closed(Error /*reason*/) override { done_(mismatch()); }

 private:
  // The acceptor connects before it answers, so there is nothing to wait for.
  void on_greeting(Name peer_name) override {
    Name name;
    const int accepted = accept4(descriptor_, name.native(), &name.length, kSocketFlags);
    if (accepted < 0 && errno != EAGAIN) {
      done_(Error::from_errno(errno, "cannot accept a Unix socket"));
    } else if (accepted < 0) {
      done_(Error(Errc::unreachable,
                  peer() + " could not connect to our Unix socket; its port may be forwarded"));
    } else if (name.text() != peer_name.text()) {
      close(accepted);
      done_(Error(Errc::wrong_peer, "a process other than " + peer() + " took our Unix socket"));
    } else {
      done_(make_socket(accepted));
    }
  }
};

class AcceptAttempt final : public Attempt {
 public:
  using Attempt::Attempt;

  void on_connected() override {}

  // Finishing any sooner would close the channel, and the greeting might be lost.
  void on_closed(Error reason) override {
    if (socket_) {
      done_(std::move(socket_));
    } else {
      done_(failure_ ? failure_ : reason);
    }
  }

 private:
  void on_greeting(Name peer_name) override {
    if (open_named_socket() && connect(descriptor_, peer_name.native(), peer_name.length) == 0) {
      socket_ = make_socket(std::exchange(descriptor_, -1));
    } else {
      failure_ = Error::from_errno(errno, "cannot connect to the dialler's Unix socket");
    }
    send_greeting();  // Even after a failure, or the dialler would think that we lack the stack.
  }

  std::unique_ptr<ConnectedSocket> socket_;
  Error failure_;
};

}  // namespace

msgr::CandidateTraits UnixCandidate::traits() const {
  return {.hello_prefix = std::string(kHelloPrefix)};
}

// Only an address of this host can be bound. If there is any other trouble, the dial reports it.
Error UnixCandidate::check_peer(const msgr::SocketAddress& peer,
                                const msgr::SocketAddress& /*local*/) {
  const int descriptor = socket(peer.family(), SOCK_DGRAM | kSocketFlags, 0);
  if (descriptor < 0) {
    return {};
  }
  const msgr::SocketAddress host = peer.with_port(0);
  const bool is_remote =
      bind(descriptor, host.native(), host.native_length()) != 0 && errno == EADDRNOTAVAIL;
  close(descriptor);
  return is_remote ? Error(Errc::unreachable, peer.host() + " is another host") : Error();
}

std::unique_ptr<msgr::CandidateAttempt> UnixCandidate::dial(
    msgr::Worker& worker, std::unique_ptr<ConnectedSocket> channel,
    msgr::CandidateDialOptions /*options*/, Done done) {
  return std::make_unique<DialAttempt>(worker, shared_, std::move(channel), std::move(done));
}

std::unique_ptr<msgr::CandidateAttempt> UnixCandidate::accept(
    msgr::Worker& worker, std::unique_ptr<ConnectedSocket> channel, Done done) {
  return std::make_unique<AcceptAttempt>(worker, shared_, std::move(channel), std::move(done));
}

}  // namespace unix_stack
