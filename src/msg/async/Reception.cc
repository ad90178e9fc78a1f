#include "msg/async/Reception.h"

#include "msg/async/Greeter.h"
#include "msg/async/memory/Reserve.h"

namespace msgr {
namespace {

class Reception final : public AcceptEvents {
 public:
  explicit Reception(std::shared_ptr<MessengerCore> core) : core_(std::move(core)) {}

  Worker& choose_worker() override { return *core_->next_slot().worker; }

  void on_accepted(Worker& worker, std::unique_ptr<ConnectedSocket> socket) override {
    std::shared_ptr<Activity> activity = core_->activity.lock();
    for (WorkerSlot& slot : core_->slots) {
      if (slot.worker.get() != &worker || !activity || core_->stopping) {
        continue;
      }
      if (Reserve::allows(Reserve::Use::socket)) {
        Greeter::accept(std::move(activity), slot, std::move(socket));
      } else {
        core_->send_budget.note_shortage(worker.now());
        core_->log.write(LogLevel::warning, "turned a peer away: out of memory");
      }
      return;
    }
  }

 private:
  const std::shared_ptr<MessengerCore> core_;
};

}  // namespace

std::shared_ptr<AcceptEvents> make_reception(std::shared_ptr<MessengerCore> core) {
  return std::make_shared<Reception>(std::move(core));
}

}  // namespace msgr
