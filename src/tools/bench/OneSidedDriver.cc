#include <fmt/core.h>

#include <numeric>

#include "msg/Encoding.h"
#include "tools/bench/BenchDriver.h"
#include "tools/common/Requests.h"

namespace msgr::tool {
namespace {

/// Each completion starts the next transfer, on the connection's worker.
///
/// Under --verify a transfer has a slot of its own: local memory for a get, and a part of the
/// region for a put, which a message then reads back. Otherwise all use the same memory.
class OneSidedDriver final : public BenchDriver {
 public:
  OneSidedDriver(Client& client, const BenchPlan& plan, uint64_t count)
      : BenchDriver(client, plan, count),
        putting_(plan.op == "put"),
        numbers_(std::min(plan.depth, count), kNone),
        free_slots_(numbers_.size()) {
    std::iota(free_slots_.begin(), free_slots_.end(), 0);
  }

  void prepare(const ConnectionRef& connection, const Buffer& payload) override {
    BenchDriver::prepare(connection, payload);
    const uint64_t slot_bytes = (plan_.verify ? numbers_.size() : 1) * plan_.sizes.largest();
    if (!putting_) {
      if (slot_bytes > kMaxRegionBytes) {
        throw std::runtime_error("--size times --depth may be at most 1 GiB for verified gets");
      }
      destination_ = client_.allocate(slot_bytes);
    }
    // A region of the payload's size holds the same noise.
    const uint64_t region_bytes = std::max<uint64_t>(putting_ ? slot_bytes : payload.size(), 1);
    connection->post([this, region_bytes] {
      asked_ = true;
      ask(kExposeType, 0, Encoder().put(region_bytes));
    });
  }

  bool prepared() const override { return prepared_; }

  void start() override {
    connection_->post([this] { begin_transfers(); });
  }

 private:
  static constexpr uint64_t kNone = UINT64_MAX;

  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override { return true; }

  void ms_fast_dispatch(MessagePtr reply) override {
    if (reply->type == kExposeType && std::exchange(asked_, false)) {
      take_key(reply->front.contiguous());
    } else if (reply->type == kReadBackType && putting_ && plan_.verify &&
               reply->tid < numbers_.size() && numbers_[reply->tid] != kNone) {
      verify(reply->tid, reply->data);
    }
  }

  void take_key(const Buffer& front) {
    const Result<RemoteKey> key = read_region_key(front.bytes());
    if (!key) {
      return give_up(key.error());
    }
    key_ = *key;
    prepared_ = true;
    client_.wake();
  }

  void ask(uint16_t type, uint64_t tid, const Encoder& fields) {
    MessagePtr request = make_message(type);
    request->tid = tid;
    request->front = fields.to_buffer();
    if (const SendResult sent = connection_->send_message(std::move(request)); !sent) {
      give_up(sent.error);
    }
  }

  uint64_t offset_of_slot(size_t slot) const {
    return plan_.verify ? slot * plan_.sizes.largest() : 0;
  }
  Buffer destination_of(size_t slot) const {
    return destination_.slice(offset_of_slot(slot), size_of(numbers_[slot]));
  }

  void begin_transfers() {
    while (may_begin()) {
      const size_t slot = free_slots_.back();
      free_slots_.pop_back();
      const uint64_t number = numbers_[slot] = next_number();
      note_attempt();
      note_begun();
      Completion done = [this, slot](const Error& error) { on_transferred(slot, error); };
      if (putting_) {
        connection_->put(*key_, offset_of_slot(slot), payload_of(number), std::move(done));
      } else {
        connection_->get(*key_, offset_of(number), destination_of(slot), std::move(done));
      }
    }
  }

  void on_transferred(size_t slot, const Error& error) {
    if (error) {
      // Not give_up(): once the connection has closed, this may be another thread.
      client_.fail(error);
    } else if (!plan_.verify) {
      finish(slot);
    } else if (putting_) {
      ask(kReadBackType, slot, Encoder().put(offset_of_slot(slot), size_of(numbers_[slot])));
    } else {
      verify(slot, destination_of(slot));
    }
  }

  void verify(size_t slot, const BufferList& found) {
    if (found != payload_of(numbers_[slot])) {
      return give_up({Errc::corrupt,
                      fmt::format("{} {} moved the wrong bytes", plan_.op, numbers_[slot] + 1)});
    }
    finish(slot);
  }

  void finish(size_t slot) {
    note_completed(std::exchange(numbers_[slot], kNone));
    free_slots_.push_back(slot);
    begin_transfers();
  }

  const bool putting_;
  std::vector<uint64_t> numbers_;  // Of the transfer in each slot.
  std::vector<size_t> free_slots_;
  Buffer destination_;
  bool asked_ = false;
  std::optional<RemoteKey> key_;
  std::atomic<bool> prepared_ = false;
};

}  // namespace

std::unique_ptr<BenchDriver> make_one_sided_driver(Client& client, const BenchPlan& plan,
                                                   uint64_t count) {
  return std::make_unique<OneSidedDriver>(client, plan, count);
}

}  // namespace msgr::tool
