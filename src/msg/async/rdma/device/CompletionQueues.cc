#include "msg/async/rdma/device/CompletionQueues.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

namespace msgr::rdma {
namespace {

constexpr size_t kCompletionBatch = 32;

}  // namespace

CompletionQueues::~CompletionQueues() {
  const auto lock = device_.lock_out_events();
  queues_.clear();
}

Error CompletionQueues::start(Worker& worker, size_t worker_index) {
  // The offset keeps the processes of one host from all crowding onto the first vectors.
  const auto vectors = static_cast<size_t>(std::max(device_.context()->num_comp_vectors, 1));
  vector_ = static_cast<int>((static_cast<size_t>(getpid()) + worker_index) % vectors);
  channel_.reset(ibv_create_comp_channel(device_.context()));
  if (!channel_) {
    return device_.error(errno, "ibv_create_comp_channel");
  }
  // Every turn polls the CQs anyway, so reading the event can wait until the worker is idle.
  if (Error error = watch_events(worker, channel_->fd, [this] { has_event_ = true; }, watch_)) {
    return error;
  }
  hook_ = worker.add_poller(*this);
  return {};
}

Result<ibv_cq*> CompletionQueues::reserve(size_t entries) {
  for (Queue& queue : queues_) {
    if (queue.capacity - queue.reserved >= entries) {
      queue.reserved += entries;
      return queue.queue.get();
    }
  }
  // Drivers add one entry, and round up to a power of two.
  const size_t wanted =
      std::bit_ceil(std::max(entries + 256, queues_.empty() ? 0 : queues_.back().capacity + 2)) - 1;
  const size_t capacity = std::min<size_t>(wanted, device_.limits().max_cqe);
  if (capacity < entries) {
    return Error(Errc::no_resources, "the CQs of " + device_.name() +
                                         " are too small; lower ms_async_rdma_send_queue_len");
  }
  Owned<ibv_cq> queue(ibv_create_cq(device_.context(), static_cast<int>(capacity),
                                    reinterpret_cast<void*>(serial_), channel_.get(), vector_));
  if (!queue) {
    return device_.error(errno, "ibv_create_cq");
  }
  queues_.push_back({std::move(queue), capacity, entries});
  return queues_.back().queue.get();
}

void CompletionQueues::release(ibv_cq* queue, size_t entries) {
  std::ranges::find(queues_, queue, [](const Queue& known) {
    return known.queue.get();
  })->reserved -= entries;
}

size_t CompletionQueues::poll_batch(size_t index) {
  std::array<ibv_wc, kCompletionBatch> completions;
  const int count =
      failed_ ? 0 : ibv_poll_cq(queues_[index].queue.get(), kCompletionBatch, completions.data());
  if (count < 0) {
    on_verb_failed(EIO, "ibv_poll_cq");
    return 0;
  }
  if (count > 0) {
    handler_.on_completions(std::span(completions).first(count));
  }
  return count;
}

bool CompletionQueues::poll() {
  size_t count = 0;
  for (size_t index = 0; index < queues_.size(); ++index) {
    count += poll_batch(index);
  }
  return count > 0;
}

void CompletionQueues::catch_up() {
  for (size_t index = 0; index < queues_.size(); ++index) {
    size_t handled = 0;
    while (handled < queues_[index].capacity && poll_batch(index) == kCompletionBatch) {
      handled += kCompletionBatch;
    }
  }
}

bool CompletionQueues::prepare_to_sleep() {
  if (std::exchange(has_event_, false) && !read_channel()) {
    return false;
  }
  for (Queue& queue : queues_) {
    if (!failed_ && !std::exchange(queue.armed, true)) {
      if (const int number = ibv_req_notify_cq(queue.queue.get(), 0)) {
        on_verb_failed(number, "ibv_req_notify_cq");
        return false;
      }
    }
  }
  // Arming announces only what completes after it.
  return !poll();
}

bool CompletionQueues::read_channel() {
  ibv_cq* ready = nullptr;
  void* context = nullptr;
  if (ibv_get_cq_event(channel_.get(), &ready, &context) == 0) {
    ibv_ack_cq_events(ready, 1);
    for (Queue& queue : queues_) {
      queue.armed = queue.armed && queue.queue.get() != ready;
    }
  } else if (errno != EAGAIN && errno != EINTR) {
    on_verb_failed(errno, "ibv_get_cq_event");
    return false;
  }
  watch_->want_readable();
  return true;
}

void CompletionQueues::on_verb_failed(int number, std::string_view verb) {
  failed_ = true;
  handler_.fail(device_.error(number, verb));
}

}  // namespace msgr::rdma
