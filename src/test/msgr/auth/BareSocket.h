#pragma once

// Bare sockets on the stack under test, for peers that do not keep to the protocol.

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "msg/async/Stack.h"
#include "msg/async/ThreadWorker.h"

namespace msgr::test {

/// One socket. Any thread may call it.
class BareSocket final : public std::enable_shared_from_this<BareSocket>, private SocketEvents {
 public:
  explicit BareSocket(Worker& worker) : worker_(worker) {}

  /// Queues the bytes.
  void write(std::string_view bytes);
  /// Waits for `size` bytes. Returns fewer if the socket closes first.
  std::string read(size_t size);
  void set_receiving(bool receiving);
  /// Ends the outgoing stream after what is queued.
  void finish();
  void close();

  /// Everything that has arrived, read or not.
  std::string received() const;
  /// The bytes that the socket has taken.
  size_t written() const { return written_; }
  bool closed() const { return closed_; }
  [[nodiscard]] bool closes() const;

 private:
  friend class BareStack;

  void attach(std::unique_ptr<ConnectedSocket> socket);
  void on_worker(std::function<void()> action);
  void flush();

  void on_connected() override;
  void on_data(Bytes bytes) override;
  void on_placed(size_t /*size*/) override {}
  void on_writable() override { flush(); }
  void on_closed(Error reason) override;

  // On the worker:
  Worker& worker_;
  std::unique_ptr<ConnectedSocket> socket_;
  BufferList unsent_;
  bool connected_ = false;
  bool finishing_ = false;
  std::function<void(std::string)> forward_;  // Gets an empty string at the end.

  std::atomic<size_t> written_ = 0;
  std::atomic<bool> closed_ = false;
  mutable std::mutex mutex_;
  std::string received_;
  size_t read_ = 0;
};

/// The two sockets of one relayed connection.
struct Relayed {
  BareSocket* dialler = nullptr;
  BareSocket* acceptor = nullptr;
};

/// Some bytes on their way through a relay.
struct Passing {
  Relayed sockets;
  bool from_dialler = false;
  size_t offset = 0;  ///< In the stream of that direction.
  std::string bytes{};
};

/// A worker and a stack, which own the sockets made from them.
class BareStack {
 public:
  /// May change the bytes. It runs on the worker.
  using Tamper = std::function<void(Passing&)>;

  explicit BareStack(std::string_view options = {});
  BareStack(const BareStack&) = delete;
  BareStack& operator=(const BareStack&) = delete;
  ~BareStack();

  BareSocket& dial(const SocketAddress& peer);

  /// Listens, and joins each socket that arrives to a new one to the target. Call it once.
  SocketAddress listen_as_relay();
  void set_relay_target(const SocketAddress& target);
  /// In force on return.
  void set_tamper(Tamper tamper);
  /// In the order of their arrival.
  std::vector<Relayed> relayed() const;

 private:
  class Acceptor;

  void run(const std::function<void()>& action);
  BareSocket& add_socket();
  void relay(std::unique_ptr<ConnectedSocket> socket);

  std::shared_ptr<ThreadWorker> worker_ = ThreadWorker::create();
  std::shared_ptr<NetworkStack> stack_;

  // On the worker:
  std::unique_ptr<ServerSocket> listener_;
  SocketAddress target_;
  Tamper tamper_;

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<BareSocket>> sockets_;
  std::vector<Relayed> relayed_;
};

}  // namespace msgr::test
