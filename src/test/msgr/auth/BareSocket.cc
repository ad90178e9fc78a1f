#include "test/msgr/auth/BareSocket.h"

#include <latch>
#include <stdexcept>

#include "test/msgr/support/Environment.h"

namespace msgr::test {

void BareSocket::write(std::string_view bytes) {
  on_worker([this, buffer = Buffer::copy_of(bytes)] {
    unsent_.append(buffer);
    flush();
  });
}

std::string BareSocket::read(size_t size) {
  if (!eventually([&] {
        const std::lock_guard lock(mutex_);
        return closed_ || received_.size() - read_ >= size;
      })) {
    throw std::runtime_error("the peer neither answered nor hung up");
  }
  const std::lock_guard lock(mutex_);
  std::string bytes = received_.substr(read_, size);
  read_ += bytes.size();
  return bytes;
}

void BareSocket::set_receiving(bool receiving) {
  on_worker([this, receiving] { socket_->set_receiving(receiving); });
}

void BareSocket::finish() {
  on_worker([this] {
    finishing_ = true;
    flush();
  });
}

void BareSocket::close() {
  on_worker([this] {
    socket_->close();
    on_closed({});
  });
}

std::string BareSocket::received() const {
  const std::lock_guard lock(mutex_);
  return received_;
}

bool BareSocket::closes() const {
  return eventually([this] { return closed(); });
}

void BareSocket::attach(std::unique_ptr<ConnectedSocket> socket) {
  socket_ = std::move(socket);
  socket_->start(*this);
}

void BareSocket::on_worker(std::function<void()> action) {
  worker_.post([self = shared_from_this(), action = std::move(action)] {
    if (!self->closed_) {
      action();
    }
  });
}

void BareSocket::flush() {
  if (!connected_) {
    return;
  }
  if (const size_t before = unsent_.size(); before > 0) {
    socket_->send(unsent_);
    written_ += before - unsent_.size();
  }
  if (unsent_.empty() && std::exchange(finishing_, false)) {
    socket_->shutdown();
  }
}

void BareSocket::on_connected() {
  connected_ = true;
  flush();
}

void BareSocket::on_data(Bytes bytes) {
  if (forward_) {
    forward_(std::string(as_text(bytes)));
  }
  const std::lock_guard lock(mutex_);
  received_ += as_text(bytes);
}

void BareSocket::on_closed(Error /*reason*/) {
  closed_ = true;
  unsent_.clear();
  if (forward_) {
    forward_({});
  }
}

class BareStack::Acceptor final : public AcceptEvents {
 public:
  explicit Acceptor(BareStack& owner) : owner_(owner) {}

  Worker& choose_worker() override { return *owner_.worker_; }
  void on_accepted(Worker& /*worker*/, std::unique_ptr<ConnectedSocket> socket) override {
    if (owner_.listener_) {
      owner_.relay(std::move(socket));
    }
  }

 private:
  BareStack& owner_;
};

BareStack::BareStack(std::string_view options)
    : stack_(*builtin_stacks().at(stack_under_test())(
          {.config = test_config(options), .workers = {worker_}})) {
  for (const Error& error : {worker_->start(), stack_->prepare()}) {
    if (error) {
      throw std::runtime_error(error.message());
    }
  }
}

BareStack::~BareStack() {
  std::latch drained(1);
  run([&] {
    listener_.reset();
    for (const auto& bare : sockets_) {
      bare->closed_ = true;
      bare->socket_.reset();
    }
    stack_->drain(*worker_, [&] { drained.count_down(); });
  });
  drained.wait();
  worker_->stop();
}

BareSocket& BareStack::dial(const SocketAddress& peer) {
  BareSocket& bare = add_socket();
  bare.on_worker([this, &bare, peer] { bare.attach(stack_->connect(*worker_, {.peer = peer})); });
  return bare;
}

SocketAddress BareStack::listen_as_relay() {
  std::unique_ptr<ServerSocket> listener = *stack_->listen(test_ip());
  const SocketAddress address = listener->address();
  run([&] {
    listener_ = std::move(listener);
    listener_->start(*worker_, std::make_shared<Acceptor>(*this));
  });
  return address;
}

void BareStack::set_relay_target(const SocketAddress& target) {
  run([&] { target_ = target; });
}

void BareStack::set_tamper(Tamper tamper) {
  run([&] { tamper_ = std::move(tamper); });
}

std::vector<Relayed> BareStack::relayed() const {
  const std::lock_guard lock(mutex_);
  return relayed_;
}

void BareStack::run(const std::function<void()>& action) {
  const auto done = std::make_shared<std::latch>(1);
  worker_->post([&action, done] {
    action();
    done->count_down();
  });
  done->wait();
}

BareSocket& BareStack::add_socket() {
  const std::lock_guard lock(mutex_);
  return *sockets_.emplace_back(std::make_shared<BareSocket>(*worker_));
}

void BareStack::relay(std::unique_ptr<ConnectedSocket> socket) {
  const Relayed pair{&add_socket(), &dial(target_)};
  for (const bool from_dialler : {true, false}) {
    BareSocket* from = from_dialler ? pair.dialler : pair.acceptor;
    BareSocket* to = from_dialler ? pair.acceptor : pair.dialler;
    from->forward_ = [=, this, offset = size_t{0}](std::string bytes) mutable {
      if (bytes.empty()) {
        to->finish();
        return;
      }
      Passing passing{pair, from_dialler, offset, std::move(bytes)};
      offset += passing.bytes.size();
      if (tamper_) {
        tamper_(passing);
      }
      to->write(passing.bytes);
    };
  }
  pair.dialler->attach(std::move(socket));
  const std::lock_guard lock(mutex_);
  relayed_.push_back(pair);
}

}  // namespace msgr::test
