#include "msg/async/link/RemoteAccess.h"

#include <fmt/core.h>

#include <algorithm>

namespace msgr {
namespace {

constexpr uint64_t kCarriedChunkBytes = uint64_t{256} << 10U;
constexpr size_t kMaxRequestsInFlight = 64;

size_t chunk_of(uint64_t remaining) { return std::min(remaining, kCarriedChunkBytes); }

bool lies_within(uint64_t offset, uint64_t size, uint64_t total) {
  return offset <= total && size <= total - offset;
}

}  // namespace

/// Shared with the application's Exposure, but touched only on the worker.
struct RemoteAccess::Exposed {
  void on_released() {
    memory = {};
    released = true;
    for (const Task& done : std::exchange(waiting, {})) {
      done();
    }
  }

  uint64_t id = 0;
  Buffer memory;
  Access access = Access::read;
  std::optional<RemoteToken> token;
  bool released = false;
  std::vector<Task> waiting;
};

RemoteAccess::RemoteAccess(Link& link, uint64_t socket_id)
    : activity_(link.activity()),
      slot_(link.slot()),
      link_(&link),
      direct_(link.greeting().mode == ConnectionMode::secure ? nullptr
                                                             : link.socket().remote_memory()),
      own_end_(link.dialled() ? socket_id : ~socket_id) {}

// The owner of the memory.

void RemoteAccess::expose(const Buffer& memory, Access access,
                          Callback<void(Result<Exposure>)> done) {
  if (direct_ == nullptr || memory.registration() == nullptr || memory.empty()) {
    done(publish(memory, access, std::nullopt));
    return;
  }
  direct_->expose(
      memory, access,
      [self = shared_from_this(), memory, access,
       done = std::move(done)](const Result<RemoteToken>& token) {
        if (self->link_ == nullptr) {
          done(self->end_reason_);
        } else {
          done(self->publish(memory, access, token ? std::optional(*token) : std::nullopt));
        }
      });
}

Exposure RemoteAccess::publish(const Buffer& memory, Access access,
                               std::optional<RemoteToken> token) {
  const auto exposed = std::make_shared<Exposed>();
  do {
    exposed->id = slot_.worker->random();
  } while (!exposed_.emplace(exposed->id, exposed).second);
  exposed->memory = memory;
  exposed->access = access;
  exposed->token = token;

  RemoteKey key;
  key.access_ = access;
  key.direct_ = token.has_value();
  key.socket_end_ = own_end_;
  key.id_ = exposed->id;
  key.size_ = memory.size();
  key.address_ = token.value_or(RemoteToken()).address;
  key.device_key_ = token.value_or(RemoteToken()).key;

  Exposure exposure;
  exposure.packed_key_ = key.pack();
  exposure.revoke_ = [owner = weak_from_this(), exposed, core = activity_->core,
                      slot = &slot_](Task done) {
    // A messenger stops only when all that it exposed has been released.
    std::shared_ptr<Activity> activity =
        core->fork_guard->in_child() ? nullptr : core->activity.lock();
    if (!activity) {
      if (done) {
        done();
      }
      return;
    }
    slot->worker->post(
        [owner, exposed, activity = std::move(activity), done = std::move(done)]() mutable {
          if (done) {
            exposed->waiting.push_back(std::move(done));
          }
          if (exposed->released) {
            exposed->on_released();
          } else if (const std::shared_ptr<RemoteAccess> self = owner.lock()) {
            self->revoke(exposed);
          }
        });
  };
  return exposure;
}

void RemoteAccess::revoke(const std::shared_ptr<Exposed>& exposed) {
  if (exposed_.erase(exposed->id) == 0) {
    return;
  }
  if (exposed->token) {
    direct_->revoke(*exposed->token, [exposed, activity = activity_] { exposed->on_released(); });
  } else {
    exposed->on_released();
  }
}

Result<MutableBytes> RemoteAccess::reach(const Head& request, Access wanted) const {
  const auto found = exposed_.find(uint64_t{request.key_id});
  if (found == exposed_.end()) {
    return Error(Errc::stale_key,
                 "a remote key was used that has been revoked, or was never given");
  }
  const Exposed& exposed = *found->second;
  if (!allows(exposed.access, wanted) ||
      !lies_within(request.offset, request.remaining, exposed.memory.size())) {
    return Error(Errc::stale_key, "a remote key was used beyond its range or its rights");
  }
  return exposed.memory.bytes().subspan(request.offset, chunk_of(request.remaining));
}

// The user of a key.

Error RemoteAccess::check(const Transfer& transfer) const {
  const RemoteKey& key = transfer.key;
  if (key.socket_end_ != ~own_end_) {
    return {Errc::stale_key,
            "the key is for another connection, or for a socket that has been lost; ask the peer "
            "for a new one"};
  }
  if (!allows(key.access(), transfer.direction)) {
    return {Errc::permission_denied, transfer.direction == Access::write
                                         ? "the key does not allow a put"
                                         : "the key does not allow a get"};
  }
  if (!lies_within(transfer.offset, transfer.local.size(), key.size())) {
    return {Errc::invalid_argument,
            fmt::format("{} bytes at offset {} do not lie within the key's {} bytes",
                        transfer.local.size(), transfer.offset, key.size())};
  }
  return {};
}

void RemoteAccess::start(Transfer transfer) {
  if (const Error error = check(transfer); error || transfer.local.empty()) {
    transfer.done(error);
    return;
  }
  if (!transfer.key.direct_ || direct_ == nullptr) {
    carried_.push_back({std::move(transfer)});
    link_->flush_soon();
    return;
  }
  const RemoteToken token{transfer.key.address_, transfer.key.device_key_};
  Completion done = [done = std::move(transfer.done), self = shared_from_this()](
                        const Error& error) { done(self->true_cause(error)); };
  if (transfer.direction == Access::write) {
    direct_->put(token, transfer.offset, std::move(transfer.local), std::move(done));
  } else {
    direct_->get(token, transfer.offset, std::move(transfer.local), std::move(done));
  }
}

/// What a carried transfer would report in place of the stack's `error`.
Error RemoteAccess::true_cause(const Error& error) const {
  if (error.code() == Errc::permission_denied) {  // The owner's device turned the key down.
    return {Errc::stale_key, error.message()};
  }
  // The stack knows only that its socket was closed, and not which fault led to that.
  return error.code() == Errc::closed && link_ == nullptr ? end_reason_ : error;
}

// Frames. Data goes through memory of our own in both directions: none lands unverified, none is
// checksummed while the application may change it, and no socket refers to memory that was revoked
// or handed back.

Buffer RemoteAccess::scratch(size_t size) const {
  return size < kPageBytes ? Buffer::allocate(size) : activity_->core->stack->allocate(size);
}

Error RemoteAccess::on_head(Bytes head, const protocol::SectionSizes& sizes) {
  const auto malformed = [] {
    return Error(Errc::protocol_error, "a frame for remote access is malformed");
  };
  if (head.size() < sizeof(Head)) {
    return malformed();
  }
  incoming_ = protocol::load<Head>(head.data());
  const bool has_data = incoming_.step == Step::put || incoming_.step == Step::get_data;
  const size_t size = has_data ? chunk_of(incoming_.remaining) : 0;
  if (sizes[0] != 0 || sizes[1] != 0 || sizes[protocol::kDataSection] != size) {
    return malformed();
  }
  if (Error error = check_incoming()) {
    return error;
  }
  const Buffer arriving =
      link_->section_memory(protocol::kDataSection, sizes[protocol::kDataSection]);
  incoming_data_ = arriving.empty() ? scratch(size) : arriving;
  link_->receive_sections({&no_section_, &no_section_, &incoming_data_});
  return {};
}

Error RemoteAccess::check_incoming() const {
  if (incoming_.step == Step::put || incoming_.step == Step::get) {
    if (unanswered_.size() == kMaxRequestsInFlight) {
      return {Errc::protocol_error, "the peer has too many requests for remote access unanswered"};
    }
    return reach(incoming_, incoming_.step == Step::put ? Access::write : Access::read).error();
  }
  if (requests_in_flight_ > 0) {
    const Carried& oldest = carried_.front();
    const Step due = oldest.transfer.direction == Access::read ? Step::get_data : Step::put_done;
    if (incoming_.step == due &&
        incoming_.remaining == oldest.transfer.local.size() - oldest.answered) {
      return {};
    }
  }
  return {Errc::protocol_error, "the peer answered a remote access that was not asked"};
}

Error RemoteAccess::on_sections(bool complete) {
  const BufferList data = std::move(incoming_data_);
  if (!complete) {
    return {};
  }
  if (incoming_.step == Step::put_done || incoming_.step == Step::get_data) {
    on_answer(data);
    return {};
  }
  if (incoming_.step == Step::put) {
    // The key may have been revoked while the data arrived.
    const Result<MutableBytes> range = reach(incoming_, Access::write);
    if (!range) {
      return range.error();
    }
    data.copy_to(*range);
    copied_bytes_ += range->size();
  }
  unanswered_.push_back(incoming_);
  link_->flush_soon();
  return {};
}

void RemoteAccess::on_answer(const BufferList& data) {
  Carried& carried = carried_.front();
  const BufferList& local = carried.transfer.local;
  if (incoming_.step == Step::get_data) {
    const BufferList destination = local.slice(carried.answered, data.size());
    size_t at = 0;
    for (const Buffer& piece : destination.buffers()) {
      data.copy_to(piece.bytes(), std::exchange(at, at + piece.size()));
    }
    copied_bytes_ += at;
  }
  --requests_in_flight_;
  carried.answered += chunk_of(incoming_.remaining);
  if (carried.answered == local.size()) {
    const Completion done = std::move(carried.transfer.done);
    carried_.pop_front();
    --fully_requested_;
    done({});
  }
  if (fully_requested_ < carried_.size()) {
    link_->flush_soon();
  }
}

Error RemoteAccess::fill() {
  for (; !unanswered_.empty() && link_->has_room(); unanswered_.pop_front()) {
    if (Error error = write_answer(unanswered_.front())) {
      return error;
    }
  }
  while (fully_requested_ < carried_.size() && requests_in_flight_ < kMaxRequestsInFlight &&
         link_->has_room()) {
    write_request(carried_[fully_requested_]);
  }
  return {};
}

void RemoteAccess::write_request(Carried& carried) {
  const Transfer& transfer = carried.transfer;
  const uint64_t remaining = transfer.local.size() - carried.requested;
  const bool is_put = transfer.direction == Access::write;
  const Buffer copy = scratch(is_put ? chunk_of(remaining) : 0);
  transfer.local.copy_to(copy.bytes(), carried.requested);
  copied_bytes_ += copy.size();
  write({is_put ? Step::put : Step::get, transfer.key.id_, transfer.offset + carried.requested,
         remaining},
        copy);
  ++requests_in_flight_;
  carried.requested += chunk_of(remaining);
  if (carried.requested == transfer.local.size()) {
    ++fully_requested_;
  }
}

Error RemoteAccess::write_answer(Head request) {
  if (request.step == Step::put) {
    request.step = Step::put_done;
    write(request, {});
    return {};
  }
  // The key may have been revoked since the request came.
  const Result<MutableBytes> range = reach(request, Access::read);
  if (!range) {
    return range.error();
  }
  const Buffer copy = scratch(range->size());
  std::copy_n(range->data(), range->size(), copy.data());
  copied_bytes_ += copy.size();
  request.step = Step::get_data;
  write(request, copy);
  return {};
}

void RemoteAccess::write(const Head& head, const BufferList& data) {
  link_->write_frame(protocol::Tag::remote_access, protocol::bytes_of(head),
                     {&no_section_, &no_section_, &data});
}

void RemoteAccess::end(const Error& reason) {
  link_ = nullptr;
  end_reason_ = reason;
  while (!exposed_.empty()) {
    revoke(std::shared_ptr(exposed_.begin()->second));
  }
  for (const Carried& carried : std::exchange(carried_, {})) {
    carried.transfer.done(reason);
  }
}

}  // namespace msgr
