#include "test/msgr/stack/contract/Host.h"

#include <stdexcept>

namespace msgr::test {

void Listener::start(Greeter greeter) {
  greeter_ = std::move(greeter);
  run_on(host_.worker(), [&] { socket_->start(host_.worker(), shared_from_this()); });
}

void Listener::destroy() {
  if (greeter_) {
    run_on(host_.worker(), [&] { socket_.reset(); });
  } else {
    socket_.reset();
  }
}

std::vector<Probe*> Listener::accepted() {
  const std::lock_guard lock(mutex_);
  return accepted_;
}

Probe& Listener::next() {
  if (!eventually([&] { return accepted().size() > returned_; })) {
    throw std::runtime_error("no socket was accepted");
  }
  return *accepted()[returned_++];
}

Worker& Listener::choose_worker() { return host_.worker(choices_++); }

void Listener::on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) {
  ASSERT_TRUE(worker.is_current()) << "on_accepted() came on another thread";
  if (Probe* probe = host_.adopt(worker, std::move(socket))) {
    greeter_(*probe);
    const std::lock_guard lock(mutex_);
    accepted_.push_back(probe);
  }
}

Host::Host(const HostOptions& options) {
  StackContext context{
      .config = test_config(options.options, stack_contract_subject().option_table),
      .log = Logger(options.log)};
  const std::chrono::microseconds polling(context.config.get_uint("ms_async_polling_us"));
  for (size_t count = 0; count < options.workers; ++count) {
    workers_.push_back(ThreadWorker::create({.polling = polling}));
    context.workers.push_back(workers_.back());
  }
  stack_ = *options.factory(context);
  if (options.start) {
    start();
  }
}

void Host::start() {
  stack_->prepare().check();
  for (const auto& worker : workers_) {
    worker->start().check();
  }
  started_ = true;
}

Host::~Host() {
  for (const auto& listener : listeners_) {
    listener->destroy();
  }
  if (!started_) {
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    going_down_ = true;
  }
  for (Probe& probe : probes_) {
    probe.destroy();
  }
  std::atomic<size_t> drained = 0;
  for (const auto& worker : workers_) {
    worker->post([&] {
      stack_->drain(*worker, [&] {
        EXPECT_TRUE(worker->is_current()) << "drain() finished on another thread";
        ++drained;
      });
    });
  }
  EXPECT_TRUE(eventually([&] { return drained == workers_.size(); })) << "drain() never finished";
  for (const auto& worker : workers_) {
    worker->stop();
  }
}

Listener& Host::listen(const SocketAddress& address) {
  return *listeners_.emplace_back(std::make_shared<Listener>(*this, *stack_->listen(address)));
}

Listener& Host::serve(Listener::Greeter greeter) {
  Listener& listener = listen();
  listener.start(std::move(greeter));
  return listener;
}

Probe& Host::make_socket(const DialOptions& options, size_t worker_index) {
  Worker& owner = worker(worker_index);
  Probe* probe = nullptr;
  run_on(owner, [&] { probe = adopt(owner, stack_->connect(owner, options)); });
  return *probe;
}

Probe& Host::dial(const SocketAddress& peer, size_t worker_index) {
  Probe& probe = make_socket({.peer = peer}, worker_index);
  probe.start();
  return probe;
}

Probe* Host::adopt(Worker& worker, std::unique_ptr<ConnectedSocket> socket) {
  const std::lock_guard lock(mutex_);
  return going_down_ ? nullptr : &probes_.emplace_back(worker, std::move(socket));
}

Link link_up(Host& client, Listener& listener, size_t worker_index) {
  Probe& dialled = client.dial(listener.address(), worker_index);
  if (!dialled.await_connected()) {
    throw std::runtime_error(dialled.closed() ? dialled.reason().message() : "the dial hangs");
  }
  Probe& accepted = listener.next();
  if (!accepted.await_connected()) {
    throw std::runtime_error("the accepted socket gave no on_connected()");
  }
  return {dialled, accepted};
}

testing::AssertionResult transfer(Probe& from, Probe& to, const BufferList& bytes) {
  const size_t before = to.received_bytes();
  to.expect(bytes);
  from.send(bytes);
  if (to.await_received(before + bytes.size())) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << to.received_bytes() - before << " of " << bytes.size() << " bytes came. "
         << (to.closed() ? to.reason().message() : "");
}

BufferList too_much() {
  const Buffer piece = pattern(1_MiB, 1);
  BufferList all;
  while (all.size() < 256_MiB) {
    all.append(piece);
  }
  return all;
}

void let_time_pass(Worker& worker, Duration duration) {
  std::atomic<bool> passed = false;
  std::unique_ptr<Timer> timer;
  run_on(worker, [&] {
    timer = worker.make_timer([&] { passed = true; });
    timer->set(worker.now() + duration);
  });
  EXPECT_TRUE(eventually([&] { return passed.load(); }));
  run_on(worker, [&] { timer.reset(); });
}

DescriptorFamine::DescriptorFamine() {
  getrlimit(RLIMIT_NOFILE, &previous_);
  const rlimit none{0, previous_.rlim_max};
  EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
}

DescriptorFamine::~DescriptorFamine() { setrlimit(RLIMIT_NOFILE, &previous_); }

void StackContract::settle() {
  const auto [dialled, accepted] = test::link_up(client, server.serve());
  EXPECT_TRUE(transfer(dialled, accepted, pattern(100, 1)));
  EXPECT_TRUE(transfer(accepted, dialled, pattern(100, 2)));
}

}  // namespace msgr::test
