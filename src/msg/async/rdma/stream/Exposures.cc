#include "msg/async/rdma/stream/Exposures.h"

#include <utility>

namespace msgr::rdma {
namespace {

/// Cards refuse to bind a longer window.
constexpr size_t kMaxWindowBytes = size_t{1} << 31U;
constexpr Duration kEmptyQueueWait = std::chrono::milliseconds(2);

}  // namespace

SlowCommands& Exposures::commands() {
  return commands_ ? *commands_ : commands_.emplace(context_.device(), context_.worker());
}

// Exposing

void Exposures::refuse(OnExposed done, Error error) {
  context_.worker().post([done = std::move(done), error = std::move(error)] { done(error); });
}

void Exposures::expose(Buffer memory, Access access, OnExposed done) {
  if (!context_.device().has_windows() || memory.empty() || memory.size() > kMaxWindowBytes) {
    refuse(std::move(done),
           {Errc::not_supported, context_.device().name() + " has no memory window of that size"});
    return;
  }
  ibv_mr* region = context_.pin(memory);
  if (region == nullptr) {
    refuse(std::move(done),
           {memory.registration() != nullptr ? Errc::no_resources : Errc::not_supported,
            "the memory is not pinned; get it from allocate() or register_memory()"});
    return;
  }
  const unsigned rights = (allows(access, Access::read) ? IBV_ACCESS_REMOTE_READ : 0) |
                          (allows(access, Access::write) ? IBV_ACCESS_REMOTE_WRITE : 0);
  windowless_.push_back({{std::move(memory), region}, rights, std::move(done)});
  wake_.schedule();
}

void Exposures::assign_windows() {
  WindowPool& pool = context_.windows();
  while (!windowless_.empty()) {
    const auto range = windowless_.begin();
    Owned<ibv_mw> window = pool.take();
    if (!window && !pool.error()) {
      pool.await_refill(wake_);
      return;
    }
    if (!window) {
      refuse(std::move(range->on_exposed), pool.error());
      windowless_.erase(range);
      continue;
    }
    const std::optional<uint32_t> key = keys_.next_key(window->rkey);
    if (!key) {
      spent_windows_.push_back(std::move(window));
      continue;
    }
    for (; spent_windows_.size() > KeyHistory::kSpentWindows; spent_windows_.pop_front()) {
      pool.give_back(std::move(spent_windows_.front()));
    }
    range->key = *key;
    range->window = std::make_shared<ExposedWindow>(context_.device(), std::move(window));
    unbound_.splice(unbound_.end(), windowless_, range);
    if (ExposedWindow::needs_own_region(context_.device())) {
      register_region(range);
    }
  }
}

void Exposures::register_region(Ranges::iterator range) {
  range->memory.region = nullptr;
  commands().run([window = range->window,
                  bytes = range->memory.buffer.bytes()] { return window->register_region(bytes); },
                 [this, range](const Result<ibv_mr*>& region) {
                   wake_.schedule();
                   if (region) {
                     range->memory.region = *region;
                   } else {
                     context_.windows().give_back(range->window->take_unbound());
                     refuse(std::move(range->on_exposed), region.error());
                     unbound_.erase(range);
                   }
                 });
}

void Exposures::post(size_t limit) {
  if (queue_.room() == 0) {  // As when it has stopped.
    return;
  }
  assign_windows();
  post_invalidations(limit);
  while (!unbound_.empty() && unbound_.front().memory.region != nullptr && posted() < limit &&
         queue_.room() > 0 && queue_.may_bind()) {
    const Range& next = unbound_.front();
    queue_.bind(next.window->get(), next.key, next.memory, next.access, SendQueue::Purpose::expose);
    posted_.splice(posted_.end(), unbound_, unbound_.begin());
  }
}

void Exposures::on_completed() {
  const auto range = posted_.begin();
  if (!range->on_exposed) {
    context_.windows().give_back(range->window->take_unbound());
    end_revocation(posted_, range);
    return;
  }
  range->window->get()->rkey = range->key;  // For a window of type 2, that is the caller's job.
  exposed_.splice(exposed_.end(), posted_, range);
  by_key_.emplace(range->key, range);
  const OnExposed done = std::exchange(range->on_exposed, {});
  done(RemoteToken{address_of(range->memory.buffer.data()), range->key});
}

// Revoking

void Exposures::revoke(RemoteToken token, Task done) {
  const auto found = by_key_.find(token.key);
  if (found == by_key_.end()) {
    context_.worker().post(std::move(done));
    return;
  }
  const Ranges::iterator range = found->second;
  range->on_revoked.push_back(std::move(done));
  if (range->on_revoked.size() > 1) {
    return;
  }
  keys_.on_revoked(range->key);
  revoking_.splice(revoking_.end(), exposed_, range);
  if (ExposedWindow::needs_own_region(context_.device())) {
    free_revoked();
    return;
  }
  if (!patience_) {
    patience_ = context_.worker().make_timer([this] { free_revoked(); });
  }
  if (revoking_.size() == 1) {
    patience_->set(context_.worker().now() + kEmptyQueueWait);
  }
  wake_.schedule();
}

void Exposures::post_invalidations(size_t limit) {
  if (revoking_.empty() || !queue_.await_empty()) {
    return;
  }
  while (!revoking_.empty() && posted() < limit && queue_.room() > 0) {
    queue_.invalidate(revoking_.front().key, SendQueue::Purpose::expose);
    posted_.splice(posted_.end(), revoking_, revoking_.begin());
  }
  if (revoking_.empty()) {
    patience_->cancel();
  } else {
    patience_->set(context_.worker().now() + kEmptyQueueWait);
  }
}

void Exposures::free_revoked() {
  while (!revoking_.empty()) {
    const auto range = revoking_.begin();
    freeing_.splice(freeing_.end(), revoking_, range);
    commands().run([window = range->window] { return window->free(); },
                   [this, range](bool freed) {
                     if (freed) {
                       end_revocation(freeing_, range);
                     } else {
                       error_ = {Errc::device_failed,
                                 "ibv_dealloc_mw failed on " + context_.device().name()};
                       wake_.schedule();
                     }
                   });
  }
}

void Exposures::end_revocation(Ranges& list, Ranges::iterator range) {
  const std::vector<Task> waiting = std::move(range->on_revoked);
  {
    const Buffer memory = std::move(range->memory.buffer);  // Its release may call back.
    by_key_.erase(range->key);
    list.erase(range);
  }
  for (const Task& done : waiting) {
    done();
  }
}

// Ending

void Exposures::free_all_windows(std::vector<Buffer>& buffers) {
  commands_.reset();
  patience_.reset();
  by_key_.clear();
  context_.windows().stop_waiting(wake_);
  for (Owned<ibv_mw>& window : std::exchange(spent_windows_, {})) {
    context_.windows().give_back(std::move(window));
  }
  for (Ranges* list : {&freeing_, &revoking_, &exposed_, &posted_, &unbound_, &windowless_}) {
    ended_.splice(ended_.end(), *list);
  }
  for (Range& range : ended_) {
    if (range.window) {
      range.window->free();  // If it fails, destroying the queue pair decides.
    }
    buffers.push_back(std::move(range.memory.buffer));
  }
}

void Exposures::finish(const Error& reason) {
  for (const Range& range : std::exchange(ended_, {})) {
    if (range.on_exposed) {
      range.on_exposed(reason);
    }
    for (const Task& done : range.on_revoked) {
      done();
    }
  }
}

}  // namespace msgr::rdma
