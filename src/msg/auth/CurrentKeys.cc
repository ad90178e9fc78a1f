#include "msg/auth/CurrentKeys.h"

#include <new>
#include <string>
#include <utility>

#include "msg/auth/KeyringFile.h"

namespace msgr {
namespace {

class ExchangeWithCurrentKeys final : public AuthExchange {
 public:
  ExchangeWithCurrentKeys(std::shared_ptr<KeyringFile> keyring,
                          std::shared_ptr<AuthExchange> exchange)
      : keyring_(std::move(keyring)), exchange_(std::move(exchange)) {}

  ~ExchangeWithCurrentKeys() override {
    try {
      if (held_step_) {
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
    held_step_ = std::make_shared<Task>([exchange = exchange_, copy = std::string(as_text(payload)),
                                         peer_done, reply = std::move(reply)]() mutable {
      exchange->step(as_bytes(copy), peer_done, std::move(reply));
    });
    keyring_->reload(held_step_);
  }

 private:
  std::shared_ptr<KeyringFile> keyring_;
  std::shared_ptr<AuthExchange> exchange_;
  std::shared_ptr<Task> held_step_;
  bool begun_ = false;
};

}  // namespace

std::unique_ptr<AuthExchange> with_current_keys(std::shared_ptr<KeyringFile> keyring,
                                                std::shared_ptr<AuthExchange> exchange) {
  return std::make_unique<ExchangeWithCurrentKeys>(std::move(keyring), std::move(exchange));
}

}  // namespace msgr
