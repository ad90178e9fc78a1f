#include "msg/async/link/Link.h"

#include <fmt/core.h>

#include <new>

#include "msg/async/memory/Reserve.h"

namespace msgr {
namespace {

using protocol::FrameReader;

/// A bulk sender yields to the worker's other connections after this much.
constexpr size_t kBytesPerTurn = size_t{512} << 10U;

/// The answers to the first half of a read go out at once if they are this many, so that the peer
/// has work while we handle the rest. Fewer are not worth a write of their own.
constexpr size_t kEarlyFlushFrames = 24;

bool is_hopeless_handshake(Errc code) {
  return code == Errc::wrong_peer || code == Errc::stack_mismatch || code == Errc::not_supported ||
         code == Errc::permission_denied;
}

std::string choice_of_stack(const SocketInfo& socket) {
  std::string text = "open over " + socket.stack;
  for (const SkippedStack& skipped : socket.skipped_stacks) {
    text += fmt::format("; not {}: {}", skipped.stack, skipped.reason);
  }
  return text;
}

std::string summary_of(const protocol::Greeting& greeting) {
  return fmt::format(
      "the peer is of type {} and has proved {}; {} mode, banner bits {:#x}",
      to_string(greeting.peer_type),
      greeting.authenticated_name.empty() ? "no name" : "the name " + greeting.authenticated_name,
      greeting.mode == ConnectionMode::secure ? "secure" : "crc", greeting.banner_features);
}

}  // namespace

void RetireLink::operator()(Link* link) const {
  link->owner_ = nullptr;
  link->auth_listener_.reset();
  link->socket_->close();
  if (!link->consuming_) {
    link->drop_input();
  }
  link->slot_.worker->post([doomed = std::unique_ptr<Link>(link)] {});
}

LinkPtr Link::start(std::shared_ptr<Activity> activity, WorkerSlot& slot,
                    std::unique_ptr<ConnectedSocket> socket, std::optional<Target> target,
                    Owner& owner) {
  LinkPtr link(new Link(std::move(activity), slot, std::move(socket), target, owner));
  link->socket_->start(*link);
  return link;
}

Link::Link(std::shared_ptr<Activity> activity, WorkerSlot& slot,
           std::unique_ptr<ConnectedSocket> socket, std::optional<Target> target, Owner& owner)
    : activity_(std::move(activity)),
      core_(*activity_->core),
      slot_(slot),
      socket_(std::move(socket)),
      target_(target),
      owner_(&owner),
      end_of_turn_(slot.worker->make_deferred([this] { guarded([this] { end_turn(); }); })),
      reader_(core_.settings.max_handshake_frame_bytes),
      writer_([stack = core_.stack](size_t size) { return stack->allocate(size); },
              &slot.spare_chunk) {}

ConnectionInfo Link::info() const {
  SocketInfo socket = socket_->info();
  ConnectionInfo info;
  info.peer_name.type = greeting_.peer_type;
  info.authenticated_name = greeting_.authenticated_name;
  info.peer_is_ceph = greeting_.peer_is_ceph;
  info.auth_method = greeting_.auth_method;
  info.peer_global_id = greeting_.peer_global_id;
  info.peer_caps = greeting_.peer_caps;
  info.secure = greeting_.mode == ConnectionMode::secure;
  info.calls = agreed(protocol::kCalls);
  info.stack = std::move(socket.stack);
  info.stack_reason = std::move(socket.stack_reason);
  info.skipped_stacks = std::move(socket.skipped_stacks);
  info.rdma = std::move(socket.rdma);
  info.local_socket = socket.local;
  info.peer_socket = socket.peer;
  return info;
}

void Link::write_debug(std::string_view text) const {
  const SocketInfo socket = socket_->info();
  core_.log.write(LogLevel::debug,
                  fmt::format("socket {} {} {}: {}", socket.local.to_string(),
                              dialled() ? "to" : "from", socket.peer.to_string(), text));
}

/// Running out of memory costs this socket, and not the process.
template <typename Work>
void Link::guarded(Work work) {
  try {
    work();
  } catch (const std::bad_alloc&) {
    core_.send_budget.note_shortage(slot_.worker->now());  // Absent peers' queues may hold it.
    fail({Errc::no_resources, "out of memory"});
  }
}

void Link::fail(const Error& reason, bool hopeless) {
  if (owner_ != nullptr) {
    owner_->on_link_failed(reason, hopeless);
  }
}

void Link::on_closed(Error reason) {
  guarded([this] { log_rejection(true); });
  fail(reason, reason.code() == Errc::stack_mismatch);
}

void Link::on_better_path() { owner_->on_better_path(); }

// The handshake.

void Link::on_connected() {
  using namespace protocol;
  guarded([this] {
    const SocketInfo socket = socket_->info();
    debug([&] { return choice_of_stack(socket); });
    const Handshake::Setup setup{.role = target_ ? Role::dialler : Role::acceptor,
                                 .own_type = core_.name.type,
                                 .expected_type = target_ ? target_->type : EntityType::any,
                                 .peer_address = target_ ? target_->address : Address{socket.peer},
                                 .banner_features = kRevision1 | kHeartbeats | kGoodbye |
                                                    kRemoteAccess | kLeaving |
                                                    (core_.answers_calls ? kCalls : 0) |
                                                    (core_.settings.crc_data ? 0 : kNoDataCrc) |
                                                    (socket.needs_checksums ? 0 : kNoCrc),
                                 .max_frame_bytes = core_.settings.max_handshake_frame_bytes};
    handshake_ = std::make_unique<Handshake>(setup, *core_.auth, reader_, writer_);
    connected_ = true;
    flush_soon();
  });
}

void Link::after_handshake_step(const Error& error) {
  if (error) {
    fail(error, is_hopeless_handshake(error.code()));
    return;
  }
  flush_soon();
  log_rejection(false);
  if (const auto call = handshake_->take_auth_call()) {
    ask_auth(*call);
  } else if (handshake_->done()) {
    greeting_ = std::exchange(handshake_, nullptr)->greeting();
    debug([&] { return summary_of(greeting_); });
    owner_->on_authenticated();
  }
}

void Link::log_rejection(bool handshake_over) {
  if (const Error rejection = handshake_ ? handshake_->take_rejection(handshake_over) : Error()) {
    core_.log.write(LogLevel::warning, socket_->info().peer.to_string() +
                                           " failed to authenticate: " + rejection.message());
  }
}

void Link::ask_auth(const protocol::Handshake::AuthCall& call) {
  hold();
  auth_listener_ = std::make_shared<Link*>(this);
  auto reply = [worker = slot_.worker, listener = std::weak_ptr(auth_listener_)](AuthStep step) {
    worker->post([listener, step = std::move(step)]() mutable {
      if (const std::shared_ptr<Link*> alive = listener.lock()) {
        Link& link = **alive;
        link.auth_listener_.reset();
        link.resume();
        link.guarded(
            [&] { link.after_handshake_step(link.handshake_->on_auth_step(std::move(step))); });
      }
    });
  };
  call.exchange->step(as_bytes(call.payload), call.peer_done, std::move(reply));
}

// Receiving.

void Link::on_data(Bytes bytes) {
  bytes_received_ += bytes.size();
  guarded([&] {
    if (const Bytes rest = consume(bytes); !rest.empty()) {
      unread_.insert(unread_.end(), rest.begin(), rest.end());
    }
  });
}

void Link::on_placed(size_t size) {
  bytes_received_ += size;
  placing_bytes_ -= size;
  if (!leaving_) {
    reader_.placed(size);
    guarded([this] { consume({}); });
  }
}

/// Returns what must be kept for resume().
Bytes Link::consume(Bytes input) {
  if (!Reserve::allows(Reserve::Use::socket)) {
    throw std::bad_alloc();
  }
  input_time_ = slot_.worker->now();
  size_t frames = 0;
  size_t flush_at_rest_bytes = input.size() / 2;
  consuming_ = true;
  while (owner_ != nullptr && !held_ && !leaving_) {
    const bool whole = take_whole_message(input);
    const FrameReader::Event event = whole ? FrameReader::Event::sections : take_event(input);
    if (event == FrameReader::Event::need_more || (whole && input.empty())) {
      break;
    }
    if (event == FrameReader::Event::sections && ++frames >= kEarlyFlushFrames &&
        input.size() <= flush_at_rest_bytes && scheduled_ && !input.empty()) {
      flush_at_rest_bytes = 0;
      flush();
    }
  }
  consuming_ = false;
  if (owner_ == nullptr) {
    drop_input();
    return {};
  }
  const Bytes rest = held_ ? input : Bytes();
  steer_socket();
  owner_->on_input_done();
  return rest;
}

/// For a retired link. One turn may read and retire thousands, and what limits their memory counts
/// only those that are open.
void Link::drop_input() {
  reader_.abandon();
  if (handshake_) {
    handshake_->drop_transcript();
  }
}

[[gnu::always_inline]] inline bool Link::take_whole_message(Bytes& input) {
  protocol::WholeMessage message;
  if (!reader_.peek_whole_message(input, kPlaceBytes, message) ||
      !owner_->on_whole_message(message)) {
    return false;
  }
  input = input.subspan(message.frame_bytes());
  return true;
}

/// Reads up to the next event, and handles it.
FrameReader::Event Link::take_event(Bytes& input) {
  const Bytes before = input;
  const FrameReader::Event event = reader_.read(input);
  if (handshake_) {
    if (const Error error = handshake_->on_bytes(before.first(before.size() - input.size()))) {
      fail(error);
      return FrameReader::Event::error;
    }
  }
  if (event != FrameReader::Event::need_more) {
    bytes_after_event_ = input.size();
    if (const Error error = handle(event)) {
      fail(error, handshake_ && is_hopeless_handshake(error.code()));
      return FrameReader::Event::error;
    }
  }
  return event;
}

inline Error Link::handle(FrameReader::Event event) {
  if (event == FrameReader::Event::error) {
    return reader_.error();
  }
  if (handshake_) {
    // Never a frame's contents, which may be secret.
    debug([&] {
      return "received " +
             (event == FrameReader::Event::banner ? "the banner" : name_of(reader_.tag()));
    });
    handshake_frames_ += event == FrameReader::Event::banner ? 0 : 1;
    after_handshake_step(event == FrameReader::Event::banner
                             ? handshake_->on_banner(reader_.banner())
                             : handshake_->on_frame(reader_.tag(), reader_.payload()));
    return {};
  }
  if (event == FrameReader::Event::head) {
    return owner_->on_head(reader_.tag(), reader_.payload(), reader_.section_sizes());
  }
  if (event == FrameReader::Event::control) {
    return reader_.tag() == protocol::Tag::goodbye && agreed(protocol::kGoodbye)
               ? on_goodbye()
               : owner_->on_control(reader_.tag(), reader_.payload());
  }
  return owner_->on_sections(reader_.tag(), event == FrameReader::Event::sections);
}

Error Link::on_goodbye() {
  using protocol::Goodbye;
  return protocol::with_frame<Goodbye>(reader_.payload(), [this](const Goodbye& goodbye) {
    const Error reason = goodbye.to_error();
    fail(reason, reason.code() == Errc::too_large || reason.code() == Errc::permission_denied);
  });
}

Buffer Link::section_memory(size_t section, size_t size) {
  if (size < kPlaceBytes) {
    return {};  // Always so for a whole message, of which the reader knows nothing.
  }
  MSGR_ASSERT(size == reader_.section_sizes()[section]);
  const uint64_t offset = bytes_received_ - bytes_after_event_ + reader_.bytes_before(section);
  return socket_->section_memory(offset, size);
}

void Link::steer_socket() {
  if (!held_ && !leaving_ && placing_bytes_ == 0 && reader_.missing_bytes() >= kPlaceBytes) {
    placing_bytes_ = reader_.missing_bytes();
    socket_->receive_into(reader_.missing_part());
  }
  if (receiving_ == held_) {
    receiving_ = !held_;
    socket_->set_receiving(receiving_);
  }
}

void Link::resume() {
  if (held_) {
    resuming_ = true;
    flush_soon();
  }
}

// Sending.

void Link::mark_sections(uint64_t frame_end, const protocol::Sections& sections) {
  for (size_t section = 0; section < sections.size(); ++section) {
    if (const size_t size = sections[section]->size(); size >= kPlaceBytes) {
      socket_->mark_section(writer_.section_offset(frame_end, section), size);
    }
  }
}

void Link::end_turn() {
  if (owner_ != nullptr && std::exchange(resuming_, false) && !auth_listener_) {
    held_ = false;
    // A throttle may let one message through at a time, so the rest is not copied each time.
    std::vector<std::byte> input = std::exchange(unread_, {});
    if (const Bytes rest = consume(Bytes(input).subspan(std::exchange(unread_from_, 0)));
        !rest.empty()) {
      unread_from_ = input.size() - rest.size();
      unread_ = std::move(input);
    }
  }
  scheduled_ = false;
  if (resuming_) {
    flush_soon();
  }
  if (connected_) {
    flush();
  }
}

void Link::on_writable() {
  blocked_ = false;
  flush_soon();
}

void Link::flush() {
  size_t sent = 0;
  while (owner_ != nullptr && !blocked_ && !shut_down_) {
    if (writer_.in_frame() && writer_.pending_bytes() < kBatchBytes) {
      writer_.continue_frame();
    }
    if (goodbye_ && !writer_.in_frame()) {
      write(writer_, *std::exchange(goodbye_, std::nullopt));
    }
    owner_->fill();
    if (owner_ == nullptr || (goodbye_ && !writer_.in_frame())) {
      continue;
    }
    if (writer_.failed()) {
      fail({Errc::io_error, "OpenSSL failed to encrypt a frame"});
      return;
    }
    const bool more = !has_room();
    BufferList& output = writer_.output();
    if (output.empty()) {
      break;
    }
    sent += output.size();
    socket_->send(output);
    blocked_ = !output.empty();
    owner_->on_written(writer_.total_bytes() - output.size(), blocked_);
    if (!more) {
      break;
    }
    if (sent >= kBytesPerTurn) {
      flush_soon();
      return;
    }
  }
  writer_.trim();
  if (owner_ != nullptr && leaving_ && !blocked_ && !std::exchange(shut_down_, true)) {
    socket_->shutdown();
  }
}

void Link::say_goodbye(const Error& reason) {
  leaving_ = true;
  goodbye_ = protocol::Goodbye::from(reason);
  resume();
  flush_soon();
}

}  // namespace msgr
