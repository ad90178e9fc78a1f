#include "Client.h"

#include <iostream>
#include <thread>

namespace mini {
namespace {

using namespace std::chrono_literals;

std::unique_ptr<msgr::Messenger> start_messenger(msgr::MessengerOptions options,
                                                 msgr::Dispatcher& dispatcher) {
  const auto by_default = [&](const char* name, const char* value) {
    if (!options.config.is_set(name)) {
      options.config.set(name, value).check();
    }
  };
  by_default("ms_max_backoff", "1");          // Someone is waiting.
  by_default("ms_tcp_notsent_lowat", "16K");  // We cannot see bytes move once the kernel has them.
  std::unique_ptr<msgr::Messenger> messenger = msgr::Messenger::create(std::move(options)).value();
  messenger->add_dispatcher_tail(dispatcher);
  messenger->start().check();
  return messenger;
}

Timestamp time_of_day() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return {static_cast<uint32_t>(now.tv_sec), static_cast<uint32_t>(now.tv_nsec)};
}

std::string explain_refusal(int32_t result, const MOSDOp& request, const ClientOptions& options) {
  const std::string osd = "osd." + std::to_string(request.placement.osd);
  const std::string object = "object '" + request.object + "' in pool '" + options.pool + "'";
  const std::string too_large =
      std::to_string(request.data_bytes) + " bytes are too large for " + osd + "; see its option ";
  switch (result) {
    case -ENOENT:
      return "there is no " + object;
    case -EPERM:
      return "the osd caps of " + options.messenger.auth_name + " do not allow it to " +
             (request.operation == Operation::write_full ? "write " : "read ") + object;
    case -EMSGSIZE:
      return too_large + "osd_max_write_size";
    case -EFBIG:
      return too_large + "osd_max_object_size";
    default:
      return msgr::Error::from_errno(static_cast<int>(-int64_t{result}), osd + " refuses " + object)
          .message();
  }
}

std::string explain_no_reply(const Placement& placement, const msgr::Connection* osd) {
  if (osd == nullptr) {
    return "every OSD that holds the object is down";
  }
  const msgr::Error error = osd->last_error();
  return "osd." + std::to_string(placement.osd) + " at " + placement.address.to_string() +
         (error ? ": " + error.message() : " does not answer");
}

}  // namespace

Client::Client(ClientOptions options)
    : options_(std::move(options)),
      messenger_(start_messenger(options_.messenger, *this)),
      monitors_(*messenger_, options_.timeout) {
  monitors_.check_pool(options_.pool);
}

void Client::put(const std::string& object, const msgr::BufferList& data) {
  perform({Operation::write_full, object, static_cast<uint32_t>(data.size()), time_of_day()}, data);
}

msgr::BufferList Client::get(const std::string& object) {
  return perform({Operation::read, object});
}

ObjectStatus Client::stat(const std::string& object) {
  const msgr::Buffer data = perform({Operation::stat, object}).contiguous();
  ObjectStatus status;
  msgr::Decoder(data.bytes()).get(status.size, status.modified).error().check();
  return status;
}

// The connection is lossy, and an OSD drops a request that is no longer its business without a
// word. So after a reset or a silence, ask where the object is now, and send the request again.
// That is safe, because an OSD applies a write only once for each global id and tid.
msgr::BufferList Client::perform(MOSDOp request, const msgr::BufferList& data) {
  {
    const std::lock_guard lock(mutex_);
    ++tid_;
    reply_ = nullptr;
    arriving_on_ = nullptr;
  }
  deadline_ = Clock::now() + options_.timeout;
  msgr::Duration patience = 1s;
  for (;; ++request.attempt) {
    request.placement = monitors_.locate(options_.pool, request.object);
    send(request, data);
    if (const msgr::MessagePtr reply = await_reply(patience)) {
      if (const int32_t result = msgr::decode_message<MOSDOpReply>(*reply)->result; result < 0) {
        throw std::runtime_error(explain_refusal(result, request, options_));
      }
      return reply->data;
    }

    const std::string cause = explain_no_reply(request.placement, osd_.get());
    if (Clock::now() >= deadline_) {
      throw std::runtime_error("timed out: " + cause);
    }
    note("trying again: " + cause);
    if (osd_ && osd_->state() != msgr::ConnectionState::closed) {
      patience *= 2;  // It may only be busy.
    } else {
      std::this_thread::sleep_for(std::min(10ms * request.attempt, 1000ms));
    }
  }
}

void Client::send(const MOSDOp& request, const msgr::BufferList& data) {
  const Placement& placement = request.placement;
  const msgr::ConnectionRef previous = std::exchange(
      osd_, placement.osd < 0 ? nullptr
                              : messenger_->connect_to(msgr::EntityType::osd, placement.address));
  if (previous && previous != osd_) {
    previous->mark_down();
  }
  if (!osd_ || (osd_ == previous && request.attempt > 0 && osd_->stats().send_queue_bytes > 0)) {
    return;  // A copy that has not even left needs no second one behind it.
  }
  note("sending tid " + std::to_string(tid_) + " of client." +
       std::to_string(monitors_.status().global_id) + " to osd." + std::to_string(placement.osd));
  msgr::MessagePtr message = msgr::make_message(request, data);
  message->tid = tid_;
  moved_ = Clock::now();
  stalls_ = osd_->stats().counters.send_stalls;
  // If the connection has closed already, await_reply() sees that.
  if (const msgr::SendResult sent = osd_->send_message(std::move(message));
      sent.error.code() != msgr::Errc::closed) {
    sent.error.check();
  }
}

/// Null if the connection ends, the deadline passes, or nothing moves for `patience`.
msgr::MessagePtr Client::await_reply(msgr::Duration patience) {
  if (!osd_) {
    return nullptr;
  }
  const Clock::time_point began = Clock::now();
  std::unique_lock lock(mutex_);
  while (!replied_.wait_for(lock, 20ms, [&] { return reply_ != nullptr; })) {
    // A large request stalls each time that it fills the socket, so more stalls mean progress. A
    // reply that has begun is moving too, or else `ms_receive_stall_timeout` ends the connection.
    const Clock::time_point now = Clock::now();
    const uint64_t before = std::exchange(stalls_, osd_->stats().counters.send_stalls);
    if (stalls_ != before || arriving_on_ == osd_) {
      deadline_ += now - std::exchange(moved_, now);
    }
    if (osd_->state() == msgr::ConnectionState::closed || now >= deadline_ ||
        now - std::max(began, moved_) >= patience) {
      break;
    }
  }
  return std::move(reply_);
}

void Client::note(const std::string& text) const {
  if (options_.verbose) {
    std::cerr << "mini-rados: " + msgr::printable(text) + '\n';
  }
}

bool Client::ms_dispatch(msgr::MessagePtr& message) {
  const std::lock_guard lock(mutex_);
  if (message->type == MOSDOpReply::kType && message->tid == tid_) {
    reply_ = std::move(message);
    replied_.notify_one();
  }
  return true;  // OSDs also send their maps, unasked.
}

msgr::BufferList Client::ms_data_destination(const msgr::ConnectionRef& connection,
                                             const msgr::IncomingMessage& incoming) {
  const std::lock_guard lock(mutex_);
  if (incoming.type == MOSDOpReply::kType && incoming.tid == tid_) {
    arriving_on_ = connection;
  }
  return {};
}

}  // namespace mini
