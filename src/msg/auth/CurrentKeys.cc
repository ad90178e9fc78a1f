// Makes a handshake wait, off its worker, while a changed keyring is read again.

#include <mutex>
#include <new>
#include <string>
#include <utility>

#include "msg/auth/KeyringFile.h"
#include "msg/auth/Methods.h"

namespace msgr {
namespace {

/// A reply that the reading thread may give until the exchange ends. After that the worker to which
/// it posts may be gone, if that is an event loop of the application.
class RevocableReply {
 public:
  explicit RevocableReply(AuthExchange::Reply reply) : reply_(std::move(reply)) {}

  void give(AuthStep step) {
    const std::lock_guard lock(mutex_);
    if (AuthExchange::Reply reply = std::exchange(reply_, {})) {
      reply(std::move(step));
    }
  }

  /// Waits for a reply that is being given.
  void revoke() {
    const std::lock_guard lock(mutex_);
    reply_ = {};
  }

 private:
  std::recursive_mutex mutex_;  // A reply may end the exchange.
  AuthExchange::Reply reply_;
};

class ExchangeWithCurrentKeys final : public AuthExchange {
 public:
  ExchangeWithCurrentKeys(std::shared_ptr<KeyringFile> keyring,
                          std::shared_ptr<AuthExchange> exchange)
      : keyring_(std::move(keyring)), exchange_(std::move(exchange)) {}

  ~ExchangeWithCurrentKeys() override {
    try {
      if (held_reply_) {
        held_reply_->revoke();
        keyring_->log_outcome();
      }
    } catch (const std::bad_alloc&) {
      return;  // Only the line is lost.
    }
  }

  void step(Bytes payload, bool peer_done, Reply reply) override {
    keyring_->log_outcome();
    if (std::exchange(begun_, true) || keyring_->is_current()) {
      return exchange_->step(payload, peer_done, std::move(reply));
    }
    held_reply_ = std::make_shared<RevocableReply>(std::move(reply));
    held_step_ = std::make_shared<Task>([exchange = exchange_, copy = std::string(as_text(payload)),
                                         peer_done, held = held_reply_] {
      exchange->step(as_bytes(copy), peer_done,
                     [held](AuthStep answer) { held->give(std::move(answer)); });
    });
    keyring_->reload(held_step_);
  }

  void on_global_id(uint64_t global_id) override { exchange_->on_global_id(global_id); }

 private:
  std::shared_ptr<KeyringFile> keyring_;
  std::shared_ptr<AuthExchange> exchange_;
  std::shared_ptr<RevocableReply> held_reply_;
  std::shared_ptr<Task> held_step_;
  bool begun_ = false;
};

}  // namespace

std::unique_ptr<AuthExchange> with_current_keys(std::shared_ptr<KeyringFile> keyring,
                                                std::shared_ptr<AuthExchange> exchange) {
  return std::make_unique<ExchangeWithCurrentKeys>(std::move(keyring), std::move(exchange));
}

}  // namespace msgr
