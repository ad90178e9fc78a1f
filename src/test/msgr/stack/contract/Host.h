#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <deque>
#include <mutex>

#include "msg/async/ThreadWorker.h"
#include "test/msgr/stack/contract/Probe.h"
#include "test/msgr/stack/contract/Subject.h"
#include "test/msgr/support/Environment.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::test {

constexpr size_t operator""_KiB(unsigned long long count) { return count << 10U; }
constexpr size_t operator""_MiB(unsigned long long count) { return count << 20U; }

class Host;

/// A ServerSocket that deals its sockets to the host's workers in turn.
class Listener final : public AcceptEvents, public std::enable_shared_from_this<Listener> {
 public:
  /// Decides what becomes of each accepted socket, on its worker.
  using Greeter = std::function<void(Probe&)>;

  Listener(Host& host, std::unique_ptr<ServerSocket> socket)
      : host_(host), socket_(std::move(socket)), address_(socket_->address()) {}

  const SocketAddress& address() const { return address_; }
  void start(Greeter greeter = &Probe::start);
  void destroy();

  std::vector<Probe*> accepted();
  /// Waits for the socket that follows those it has returned. Throws if none comes.
  Probe& next();

 private:
  Worker& choose_worker() override;
  void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) override;

  Host& host_;
  std::unique_ptr<ServerSocket> socket_;
  const SocketAddress address_;
  Greeter greeter_;
  std::atomic<size_t> choices_ = 0;
  std::mutex mutex_;
  std::vector<Probe*> accepted_;
  size_t returned_ = 0;
};

struct HostOptions {
  size_t workers = 1;
  /// As for test_config().
  std::string options{};
  StackFactory factory = stack_contract_subject().factory;
  LogSink log{};
  bool start = true;
};

/// Workers and a stack, as one process would have them. It owns its listeners and probes, and
/// takes everything down in the order that the contract lays down. Failures to set up throw.
class Host {
 public:
  explicit Host(const HostOptions& options = {});
  ~Host();

  void start();
  NetworkStack& stack() const { return *stack_; }
  Worker& worker(size_t index = 0) const { return *workers_[index % workers_.size()]; }

  /// Not yet started.
  Listener& listen(const SocketAddress& address = test_ip());
  Probe& make_socket(const DialOptions& options, size_t worker_index = 0);
  /// Started.
  Listener& serve(Listener::Greeter greeter = &Probe::start);
  Probe& dial(const SocketAddress& peer, size_t worker_index = 0);

  /// Null, with the socket destroyed, once the host is going down.
  Probe* adopt(Worker& worker, std::unique_ptr<ConnectedSocket> socket);

 private:
  std::vector<std::shared_ptr<ThreadWorker>> workers_;
  std::shared_ptr<NetworkStack> stack_;
  std::vector<std::shared_ptr<Listener>> listeners_;
  std::mutex mutex_;
  std::deque<Probe> probes_;
  bool started_ = false;
  bool going_down_ = false;
};

/// The two ends of one connection.
struct Link {
  Probe& dialled;
  Probe& accepted;
};

/// Dials `listener`, and waits for both on_connected() events. Throws if they do not come.
Link link_up(Host& client, Listener& listener, size_t worker_index = 0);

/// Sends `bytes`, and waits until they have arrived whole.
testing::AssertionResult transfer(Probe& from, Probe& to, const BufferList& bytes);

/// More than a stack may take while its peer does not read: 256 references to one mebibyte.
BufferList too_much();

/// Waits for a timer of `worker`.
void let_time_pass(Worker& worker, Duration duration);

/// While it lives, the process can open no descriptor.
class DescriptorFamine {
 public:
  DescriptorFamine();
  ~DescriptorFamine();

 private:
  rlimit previous_{};
};

class StackContract : public testing::Test {
 protected:
  Link link_up() { return test::link_up(client, listener); }
  /// Makes a connection and a round trip, by when an event that was on its way would have come.
  void settle();

  Host server;
  Host client;
  Listener& listener = server.serve();
};

}  // namespace msgr::test
