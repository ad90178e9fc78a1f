#include "test/msgr/auth/Wire.h"

#include <latch>
#include <stdexcept>

#include "test/msgr/support/Environment.h"

namespace msgr::test {

void Wire::write(std::string_view bytes) {
  on_worker([this, buffer = Buffer::copy_of(bytes)] {
    unsent_.append(buffer);
    flush();
  });
}

std::string Wire::read(size_t size) {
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

void Wire::set_receiving(bool receiving) {
  on_worker([this, receiving] { socket_->set_receiving(receiving); });
}

void Wire::finish() {
  on_worker([this] {
    finishing_ = true;
    flush();
  });
}

void Wire::close() {
  on_worker([this] {
    socket_->close();
    on_closed({});
  });
}

std::string Wire::received() const {
  const std::lock_guard lock(mutex_);
  return received_;
}

bool Wire::closes() const {
  return eventually([this] { return closed(); });
}

void Wire::attach(std::unique_ptr<ConnectedSocket> socket) {
  socket_ = std::move(socket);
  socket_->start(*this);
}

void Wire::on_worker(std::function<void()> action) {
  worker_.post([self = shared_from_this(), action = std::move(action)] {
    if (!self->closed_) {
      action();
    }
  });
}

void Wire::flush() {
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

void Wire::on_connected() {
  connected_ = true;
  flush();
}

void Wire::on_data(Bytes bytes) {
  if (forward_) {
    forward_(std::string(as_text(bytes)));
  }
  const std::lock_guard lock(mutex_);
  received_ += as_text(bytes);
}

void Wire::on_closed(Error /*reason*/) {
  closed_ = true;
  unsent_.clear();
  if (forward_) {
    forward_({});
  }
}

class Wires::Acceptor final : public AcceptEvents {
 public:
  explicit Acceptor(Wires& owner) : owner_(owner) {}

  Worker& choose_worker() override { return *owner_.worker_; }
  void on_accepted(Worker& /*worker*/, std::unique_ptr<ConnectedSocket> socket) override {
    if (owner_.listener_) {
      owner_.relay(std::move(socket));
    }
  }

 private:
  Wires& owner_;
};

Wires::Wires(std::string_view options)
    : stack_(*builtin_stacks().at(stack_under_test())(
          {.config = test_config(options), .workers = {worker_}})) {
  for (const Error& error : {worker_->start(), stack_->prepare()}) {
    if (error) {
      throw std::runtime_error(error.message());
    }
  }
}

Wires::~Wires() {
  std::latch drained(1);
  run([&] {
    listener_.reset();
    for (const auto& wire : wires_) {
      wire->closed_ = true;
      wire->socket_.reset();
    }
    stack_->drain(*worker_, [&] { drained.count_down(); });
  });
  drained.wait();
  worker_->stop();
}

Wire& Wires::dial(const SocketAddress& peer) {
  Wire& wire = add_wire();
  wire.on_worker([this, &wire, peer] { wire.attach(stack_->connect(*worker_, {.peer = peer})); });
  return wire;
}

SocketAddress Wires::listen_as_relay() {
  std::unique_ptr<ServerSocket> listener = *stack_->listen(test_ip());
  const SocketAddress address = listener->address();
  run([&] {
    listener_ = std::move(listener);
    listener_->start(*worker_, std::make_shared<Acceptor>(*this));
  });
  return address;
}

void Wires::set_relay_target(const SocketAddress& target) {
  run([&] { target_ = target; });
}

void Wires::set_tamper(Tamper tamper) {
  run([&] { tamper_ = std::move(tamper); });
}

std::vector<Relayed> Wires::relayed() const {
  const std::lock_guard lock(mutex_);
  return relayed_;
}

void Wires::run(const std::function<void()>& action) {
  const auto done = std::make_shared<std::latch>(1);
  worker_->post([&action, done] {
    action();
    done->count_down();
  });
  done->wait();
}

Wire& Wires::add_wire() {
  const std::lock_guard lock(mutex_);
  return *wires_.emplace_back(std::make_shared<Wire>(*worker_));
}

void Wires::relay(std::unique_ptr<ConnectedSocket> socket) {
  const Relayed pair{&add_wire(), &dial(target_)};
  for (const bool from_dialler : {true, false}) {
    Wire* from = from_dialler ? pair.dialler : pair.acceptor;
    Wire* to = from_dialler ? pair.acceptor : pair.dialler;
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
