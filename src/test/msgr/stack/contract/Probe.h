#pragma once

#include <atomic>
#include <functional>

#include "msg/async/Stack.h"

namespace msgr::test {

/// Runs `task` on `worker` and waits for it; at once if the caller is that worker.
void run_on(Worker& worker, const std::function<void()>& task);

/// Uses one socket, and fails the running test at any event that the contract forbids. Any thread
/// may call it.
class Probe final : private SocketEvents {
 public:
  /// Each runs on the worker, within its event.
  struct Hooks {
    std::function<void(Probe&)> connected{};
    /// For on_data() and on_placed() alike.
    std::function<void(Probe&, Bytes)> received{};
    std::function<void(Probe&)> writable{};
    std::function<void(Probe&)> closed{};
  };

  Probe(Worker& worker, std::unique_ptr<ConnectedSocket> socket)
      : worker_(worker), socket_(std::move(socket)) {}

  Worker& worker() const { return worker_; }
  void set_hooks(Hooks hooks);

  // The socket's methods.
  void start();
  void receive_into(BufferList destination);
  void set_receiving(bool receiving);
  void shutdown();
  void close();
  void destroy();
  SocketInfo info();
  void with_socket(const std::function<void(ConnectedSocket&)>& use);

  /// Queues `bytes`, and sends them as the socket takes them.
  void send(const BufferList& bytes);
  /// Forgets what is queued and not yet taken.
  void drop_unsent();
  /// Calls shutdown() once all that is queued has been taken.
  void shutdown_after_sending();
  /// The bytes that arrive next must be these. Until it is called, any will do.
  void expect(const BufferList& bytes);

  bool connected() const { return connected_; }
  bool closed() const { return closed_; }
  /// Once closed().
  const Error& reason() const { return reason_; }
  size_t events() const { return events_; }
  size_t taken_bytes() const { return taken_bytes_; }
  size_t received_bytes() const { return received_bytes_; }
  size_t placed_bytes() const { return placed_bytes_; }
  /// On the worker.
  bool has_destination() const { return !destination_.empty(); }

  // These give up early if the socket closes.
  [[nodiscard]] bool await_connected() const;
  [[nodiscard]] bool await_received(size_t total_bytes) const;
  [[nodiscard]] bool await_closed() const;

 private:
  class Event;

  void on_connected() override;
  void on_data(Bytes bytes) override;
  void on_placed(size_t size) override;
  void on_writable() override;
  void on_closed(Error reason) override;

  void flush();
  void take_in(Bytes bytes);

  Worker& worker_;
  std::unique_ptr<ConnectedSocket> socket_;
  Hooks hooks_;
  BufferList unsent_;
  std::optional<BufferList> expected_;
  BufferList destination_;
  Error reason_;

  bool in_method_ = false;
  bool in_event_ = false;
  bool receiving_ = true;
  bool left_bytes_behind_ = false;
  bool shut_down_when_sent_ = false;
  bool closed_here_ = false;

  std::atomic<bool> connected_ = false;
  std::atomic<bool> closed_ = false;
  std::atomic<size_t> events_ = 0;
  std::atomic<size_t> taken_bytes_ = 0;
  std::atomic<size_t> received_bytes_ = 0;
  std::atomic<size_t> placed_bytes_ = 0;
};

}  // namespace msgr::test
