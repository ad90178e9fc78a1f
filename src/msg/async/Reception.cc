#include "msg/async/Reception.h"

#include "msg/async/Greeter.h"

namespace msgr {
namespace {

/// What a handshake and a connection may come to, before the first large message.
constexpr size_t kSocketBytes = size_t{256} << 10U;

class Reception final : public AcceptEvents {
 public:
  explicit Reception(std::shared_ptr<Core> core) : core_(std::move(core)) {}

  Worker& choose_worker() override { return *core_->next_slot().worker; }

  void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) override {
    std::shared_ptr<Activity> activity = core_->activity.lock();
    for (WorkerSlot& slot : core_->slots) {
      if (slot.worker.get() != &worker || !activity || core_->stopping) {
        continue;
      }
      if (slot.headroom.allows(kSocketBytes)) {
        Greeter::accept(std::move(activity), slot, std::move(socket));
      } else {
        core_->log.write(LogLevel::warning, "turned a peer away: out of memory");
      }
      return;
    }
  }

 private:
  const std::shared_ptr<Core> core_;
};

}  // namespace

std::shared_ptr<AcceptEvents> make_reception(std::shared_ptr<Core> core) {
  return std::make_shared<Reception>(std::move(core));
}

}  // namespace msgr
