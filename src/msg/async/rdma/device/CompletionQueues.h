#pragma once

#include <memory>
#include <span>
#include <vector>

#include "msg/async/Worker.h"
#include "msg/async/rdma/device/Device.h"

namespace msgr::rdma {

/// The CQs of one worker on one device, and the channel that wakes the worker for them.
///
/// When a queue pair fails, every request on it completes, signalled or not. So that no CQ can
/// overrun, each queue pair reserves room for its whole depth. If no CQ has that much room, one of
/// twice the size is added.
class CompletionQueues final : public Poller {
 public:
  class Handler {
   public:
    virtual ~Handler() = default;
    virtual void on_completions(std::span<const ibv_wc> completions) = 0;
    virtual void fail(const Error& error) = 0;
  };

  /// `serial` names the CQs in asynchronous events.
  CompletionQueues(Device& device, uint64_t serial, Handler& handler)
      : device_(device), serial_(serial), handler_(handler) {}
  ~CompletionQueues() override;

  /// `worker_index` picks the completion vector, and so the interrupt.
  Error start(Worker& worker, size_t worker_index);

  Result<ibv_cq*> reserve(size_t entries);
  void release(ibv_cq* queue, size_t entries);

  bool poll() override;
  bool prepare_to_sleep() override;
  /// Handles everything that had completed when it was called. Not from within the handler.
  void catch_up();

 private:
  struct Queue {
    Owned<ibv_cq> queue;
    size_t capacity = 0;
    size_t reserved = 0;
    bool armed = false;
  };

  size_t poll_batch(size_t index);
  bool read_channel();
  void on_verb_failed(int number, std::string_view verb);

  Device& device_;
  uint64_t serial_;
  Handler& handler_;
  int vector_ = 0;
  bool has_event_ = false;  // The channel has an event to read.
  bool failed_ = false;
  Owned<ibv_comp_channel> channel_;
  std::vector<Queue> queues_;
  std::unique_ptr<Watch> watch_;
  std::unique_ptr<PollHook> hook_;
};

}  // namespace msgr::rdma
