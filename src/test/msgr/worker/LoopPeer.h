#pragma once

#include <atomic>
#include <mutex>
#include <set>
#include <thread>

#include "msg/Messenger.h"
#include "msg/async/Worker.h"
#include "test/msgr/support/Environment.h"
#include "test/msgr/support/Pattern.h"

namespace msgr::test {

/// A messenger with a Dispatcher that echoes each message with a tid of 0, and counts the others.
class LoopPeer final : private Dispatcher {
 public:
  /// With no `workers` it has threads of its own.
  explicit LoopPeer(std::vector<std::shared_ptr<Worker>> workers, std::string_view options = {}) {
    const Config config = test_config(options);
    const LogSink sink = [this](LogLevel /*level*/, std::string_view line) {
      const std::lock_guard lock(mutex_);
      log_ += std::string(line) + "\n";
      if (on_log) {
        on_log(line);
      }
    };
    messenger =
        *Messenger::create({.name = {EntityType::osd, 0},
                            .config = config,
                            .log = sink,
                            .workers = *WorkerPool::create(
                                {.config = config, .log = sink, .workers = std::move(workers)})});
    messenger->add_dispatcher_tail(*this);
  }
  ~LoopPeer() override { messenger.reset(); }

  Messenger* operator->() const { return messenger.get(); }
  Address address() const { return messenger->addresses().at(0); }

  void serve(const BindOptions& where = {.addresses = {{test_ip(), 0}}}) const {
    messenger->set_default_policy(Policy::stateless_server());
    messenger->bind(where).check();
    messenger->start().check();
  }
  ConnectionRef start_and_dial(const LoopPeer& server) const {
    messenger->start().check();
    return messenger->connect_to(EntityType::osd, server.address());
  }
  static void ask_echo(const ConnectionRef& connection, size_t bytes = 0) {
    MessagePtr message = make_message(kType);
    message->data = pattern(bytes, 1);
    connection->send_message(std::move(message)).error.check();
  }

  std::string log() const {
    const std::lock_guard lock(mutex_);
    return log_;
  }
  /// On which queued messages and events have been dispatched.
  std::set<std::thread::id> threads() const {
    const std::lock_guard lock(mutex_);
    return threads_;
  }

  // Set these before they can be called.
  std::function<void(const ConnectionRef&)> on_message;
  std::function<void(std::string_view)> on_log;

  std::atomic<size_t> requests = 0;
  std::atomic<size_t> echoes = 0;  ///< That came back unchanged.
  std::unique_ptr<Messenger> messenger;

 private:
  static constexpr uint16_t kType = 0x7100;

  bool ms_dispatch(MessagePtr& message) override {
    note_thread();
    const ConnectionRef from = message->connection();
    if (message->tid == 0) {
      ++requests;
      MessagePtr echo = make_message(kType);
      echo->tid = 1;
      echo->data = message->data;
      std::ignore = from->send_message(std::move(echo));
    } else if (message->data == pattern(message->data.size(), 1)) {
      ++echoes;
    }
    if (on_message) {
      on_message(from);
    }
    return true;
  }
  void ms_handle_accept(const ConnectionRef& /*connection*/) override { note_thread(); }

  void note_thread() {
    const std::lock_guard lock(mutex_);
    threads_.insert(std::this_thread::get_id());
  }

  mutable std::mutex mutex_;
  std::string log_;
  std::set<std::thread::id> threads_;
};

}  // namespace msgr::test
