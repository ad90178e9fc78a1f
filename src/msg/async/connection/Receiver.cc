#include "msg/async/connection/Receiver.h"

#include <fmt/core.h>

#include "msg/async/memory/Reserve.h"

namespace msgr {
namespace {

Counter stall_counter(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::dispatch_queue:
      return &Counters::dispatch_throttle_stalls;
    case Obstacle::connection_throttle:
      return &Counters::connection_throttle_stalls;
    case Obstacle::type_throttle:
      return &Counters::type_throttle_stalls;
    case Obstacle::receive_budget:
      return &Counters::receive_budget_stalls;
    default:
      return nullptr;
  }
}

IncomingMessage describe(const protocol::MessageHead& head, const protocol::SectionSizes& sizes) {
  return {{head.type, head.priority, head.version, head.compat_version, head.tid},
          sizes[0],
          sizes[1],
          sizes[2]};
}

uint64_t size_of(const IncomingMessage& incoming) {
  return incoming.front_bytes + incoming.middle_bytes + incoming.data_bytes;
}

bool is_one_aligned_piece(const BufferList& list) {
  return list.buffers().size() == 1 &&
         reinterpret_cast<uintptr_t>(list.buffers()[0].data()) % kPageBytes == 0;
}

}  // namespace

inline Dispatcher* Receiver::fast_dispatcher(const MessageHeader& header) const {
  for (Dispatcher* dispatcher : core_.dispatchers) {
    if (dispatcher->ms_can_fast_dispatch(header)) {
      return dispatcher;
    }
  }
  return nullptr;
}

/// The dispatch queue is charged only once a message has arrived, or a peer that announced a huge
/// one and stalled would shut everyone else out of it.
inline Obstacle Receiver::find_obstacle(bool queued, uint64_t bytes) {
  if (inbox_.paused()) {
    admission_->abandon();
    use_turn();
    return Obstacle::paused;
  }
  if (queued && !core_.dispatch_queue->has_room(batch_bytes_)) {
    flush();
    if (!core_.dispatch_queue->has_room(status_.waiter())) {
      turn_ = Turn::awaited;
      admission_->abandon();  // Its place in a throttle's line would hold up fast dispatch too.
      return Obstacle::dispatch_queue;
    }
  }
  use_turn();
  return admission_->admit(bytes);
}

inline bool Receiver::passes(Obstacle found) {
  if (found != obstacle()) {
    obstacle_.store(found, std::memory_order_relaxed);
    if (const Counter stalls = stall_counter(found)) {
      status_.count(stalls, 1);
    }
  }
  return found == Obstacle::none;
}

/// Chooses the dispatcher too.
inline bool Receiver::admit(const IncomingMessage& incoming, TimePoint now) {
  if (obstacle() == Obstacle::none) {
    first_seen_ = now;
  }
  fast_ = fast_dispatcher(incoming);
  if (!passes(find_obstacle(fast_ == nullptr, size_of(incoming)))) {
    return false;
  }
  if (!Reserve::allows(Reserve::Use::new_message)) {
    throw std::bad_alloc();
  }
  return true;
}

inline void Receiver::label(Message& message, const IncomingMessage& incoming) {
  static_cast<MessageHeader&>(message) = incoming;
  MessageAccess::set_received_at(message, first_seen_);
  admission_->charge(message);
}

Message* Receiver::begin(const protocol::MessageHead& head, const protocol::SectionSizes& sizes,
                         Link& link) {
  const IncomingMessage incoming = describe(head, sizes);
  if (!admit(incoming, link.input_time())) {
    return nullptr;
  }
  allocate(incoming, link);
  return message_.get();
}

[[gnu::flatten]] bool Receiver::take(const protocol::WholeMessage& whole, Link& link,
                                     protocol::Session& session) {
  const IncomingMessage incoming = describe(whole.head(), whole.sizes());
  if (!admit(incoming, link.input_time())) {
    return false;
  }
  MessagePtr message;
  if (whole.sections().size() <= kInlineSectionBytes &&
      incoming.data_bytes < core_.settings.aligned_data_bytes) {
    message = MessageAccess::copy_of(whole.sections().data(), incoming.front_bytes,
                                     incoming.middle_bytes, incoming.data_bytes);
    label(*message, incoming);
  } else {
    message = copy_to_sections(incoming, whole.sections().data(), link);
  }
  status_.count_received(whole.sections().size(), whole.sections().size());
  session.receive_new(whole.head().seq);
  admission_->abandon();
  dispatch(std::move(message), link.input_time());
  return true;
}

[[gnu::noinline]] MessagePtr Receiver::copy_to_sections(const IncomingMessage& incoming,
                                                        const std::byte* from, Link& link) {
  allocate(incoming, link);
  for (const BufferList* section : {&message_->front, &message_->middle, &message_->data}) {
    for (const Buffer& piece : section->buffers()) {
      std::memcpy(piece.data(), std::exchange(from, from + piece.size()), piece.size());
    }
  }
  return std::move(message_);
}

inline void Receiver::allocate(const IncomingMessage& incoming, Link& link) {
  const auto inline_part = [](size_t size) { return size <= kInlineSectionBytes ? size : 0; };
  const bool aligned = incoming.data_bytes >= core_.settings.aligned_data_bytes;
  message_ =
      MessageAccess::make(inline_part(incoming.front_bytes), inline_part(incoming.middle_bytes),
                          aligned ? 0 : inline_part(incoming.data_bytes));
  Message& message = *message_;
  label(message, incoming);
  if (message.front.size() != incoming.front_bytes) {
    message.front =
        MessageAccess::share_charge(message, section_memory(link, 0, incoming.front_bytes));
  }
  if (message.middle.size() != incoming.middle_bytes) {
    message.middle =
        MessageAccess::share_charge(message, section_memory(link, 1, incoming.middle_bytes));
  }
  if (message.data.size() != incoming.data_bytes) {
    message.data = MessageAccess::share_charge(
        message, aligned
                     ? data_memory(incoming, link)
                     : section_memory(link, protocol::kDataSection, incoming.data_bytes, false));
  }
}

Buffer Receiver::section_memory(Link& link, size_t section, size_t size, bool aligned) {
  if (Buffer arriving = link.section_memory(section, size); !arriving.empty()) {
    return arriving;
  }
  return aligned ? core_.stack->allocate(size) : Buffer::allocate(size);
}

BufferList Receiver::data_memory(const IncomingMessage& incoming, Link& link) {
  const ConnectionRef connection = status_.handle();
  for (Dispatcher* dispatcher : core_.dispatchers) {
    BufferList supplied = dispatcher->ms_data_destination(connection, incoming);
    if (supplied.size() == incoming.data_bytes) {
      return supplied;
    }
    if (!supplied.empty()) {
      status_.log(
          LogLevel::error,
          fmt::format("ms_data_destination() gave {} bytes for a section of {}, so they go unused",
                      supplied.size(), incoming.data_bytes));
    }
  }
  return section_memory(link, protocol::kDataSection, incoming.data_bytes);
}

void Receiver::deliver(TimePoint now) {
  admission_->abandon();
  status_.count_received(message_->size(), 0);
  dispatch(std::move(message_), now);
}

void Receiver::abandon() {
  if (admission_) {
    admission_->abandon();
  }
  message_.reset();
  use_turn();
  obstacle_.store(Obstacle::none, std::memory_order_relaxed);
}

bool Receiver::ready_for_local() { return passes(find_obstacle(true, 0)); }

void Receiver::deliver_local(MessagePtr message, TimePoint now) {
  BufferList& data = message->data;
  if (data.size() >= core_.settings.aligned_data_bytes && !is_one_aligned_piece(data)) {
    const Buffer aligned = core_.stack->allocate(data.size());
    data.copy_to(aligned.bytes());
    data = aligned;
    status_.count(&Counters::copied_bytes, data.size());
  }
  MessageAccess::set_received_at(*message, now);
  fast_ = fast_dispatcher(*message);
  status_.count_received(message->size(), 0);
  dispatch(std::move(message), now);
}

inline void Receiver::dispatch(MessagePtr message, TimePoint now) {
  if (status_.marked_down.load(std::memory_order_relaxed)) {
    return;
  }
  status_.log_message("received", *message);
  notes(*message).session = status_.session();
  MessageAccess::set_connection(*message, status_.handle());
  if (fast_ != nullptr) {
    MessageAccess::set_dispatched_at(*message, now);
    status_.slot().fast_sampler.due(now, turn_to_be_timed_)
        ? dispatch_timed(std::move(message))
        : fast_->ms_fast_dispatch(std::move(message));
  } else {
    batch_bytes_ += MessageAccess::weigh(*message);
    batch_.push_back(std::move(message));
  }
}

[[gnu::noinline]] void Receiver::dispatch_timed(MessagePtr message) {
  const TimePoint began = status_.now();
  status_.record(&Latencies::receive, began - message->received_at());
  fast_->ms_fast_dispatch(std::move(message));
  const TimePoint ended = status_.now();
  status_.record(&Latencies::handler, ended - began);
  status_.slot().fast_sampler.timed(began, ended, turn_to_be_timed_);
}

[[gnu::noinline]] void Receiver::flush() {
  if (!batch_.empty()) {
    batch_bytes_ = 0;
    core_.dispatch_queue->push(inbox_, std::exchange(batch_, {}));
  }
  if (turn_ == Turn::used) {
    turn_ = Turn::none;
    core_.dispatch_queue->leave_line(status_.waiter());
  }
}

}  // namespace msgr
