#include "msg/async/rdma/stream/Endpoint.h"

#include <cstring>

namespace msgr::rdma {

// The user's calls

void Endpoint::start(SocketEvents& events) {
  unannounced_ = delivery_.is_stopped() ? nullptr : &events;
  service_->schedule();
}

void Endpoint::send(BufferList& bytes) {
  if (state_ == State::open) {
    outbound_.send(bytes);
    if (flow_.feedback_due()) {
      service_->schedule();
    }
  }
}

void Endpoint::receive_into(BufferList destination) {
  delivery_.receive_into(std::move(destination));
  service_->schedule();
}

void Endpoint::set_receiving(bool receiving) {
  if (receiving && !delivery_.is_receiving()) {
    service_->schedule();
  }
  delivery_.set_receiving(receiving);
}

void Endpoint::shutdown() {
  outbound_.shutdown();
  service_->schedule();
}

// Completions

void Endpoint::on_completion(const ibv_wc& completion, Slot* slot) {
  if (completion.status != IBV_WC_SUCCESS) {
    (slot != nullptr ? input_broken_ : output_broken_) = true;
    on_request_failed(completion);
  }
  if (slot == nullptr) {
    if (!output_broken_) {
      on_request_done(completion.wr_id);
    }
  } else if (input_broken_ || state_ >= State::draining) {
    recycle(slot);
  } else {
    on_message(slot, completion.byte_len);
  }
  advance();
  service_->schedule();
}

void Endpoint::recycle(Slot* slot) {
  if (!own_receives_) {
    if (const Error error = device_context_->shared_receives()->recycle(slot)) {
      device_context_->fail(error);
    }
  } else if (!error_ && !input_broken_) {  // Or else it would only be flushed again.
    if (Error error = own_receives_->recycle(slot)) {
      fail(std::move(error));
    }
  }
}

void Endpoint::on_message(Slot* slot, size_t size) {
  Header header;
  std::memcpy(&header, slot->data, sizeof header);
  const bool valid = size >= sizeof header && size <= device_context_->settings().buffer_bytes &&
                     flow_.accept(header) &&
                     read_message(header, {slot->data + sizeof header, size - sizeof header});
  recycle(slot);
  if (!valid) {
    fail_by_protocol();
  } else if (!error_) {
    flow_.reposted();
    share_.on_message(header);
  }
}

bool Endpoint::read_message(const Header& header, Bytes body) {
  if (std::exchange(open_received_, true) == (header.kind == Header::Kind::open) ||
      (header.is_step() && inbound_.has_received_end())) {
    return false;
  }
  if (header.has(Header::wish)) {
    inbound_.on_wish();
  }
  if (header.has(Header::ask)) {
    offers_.on_ask();
  }
  Offer offer;
  switch (header.kind) {
    case Header::Kind::feedback:
      return true;
    case Header::Kind::open:
      open_due_ = true;
      return true;
    case Header::Kind::end:
      inbound_.accept_end();
      return true;
    case Header::Kind::offer:
      if (!terms_.pulls || body.size() < sizeof offer) {
        return false;
      }
      std::memcpy(&offer, body.last(sizeof offer).data(), sizeof offer);
      body = body.first(body.size() - sizeof offer);
      [[fallthrough]];
    case Header::Kind::bytes:
      inbound_.accept(body, offer);
      return true;
  }
  return false;
}

void Endpoint::on_request_done(uint64_t request_id) {
  switch (queue_.retire(request_id)) {
    case SendQueue::Purpose::none:
      break;
    case SendQueue::Purpose::end:
      end_arrived_ = true;
      break;
    case SendQueue::Purpose::pull:
      inbound_.on_pulled();
      break;
    case SendQueue::Purpose::withdraw:
      offers_.on_withdrawn();
      break;
    case SendQueue::Purpose::expose:
      one_sided_.on_exposed();
      break;
    case SendQueue::Purpose::transfer:
      one_sided_.on_transferred();
      break;
  }
}

// Progress

void Endpoint::advance() {
  if (state_ == State::connecting) {
    try_to_open();
  }
  offers_.advance();
  inbound_.advance();
  one_sided_.advance();
  if (delivery_.events() != nullptr && outbound_.take_writable()) {
    delivery_.events()->on_writable();
  }
}

// It runs at the end of the turn, so that feedback can ride on what the user has sent by then.
void Endpoint::service() {
  if (SocketEvents* events = std::exchange(unannounced_, nullptr)) {
    delivery_.start(*events);
    events->on_connected();
  }
  advance();
  if (state_ == State::open || state_ == State::lingering) {
    inbound_.answer_wish();
    if (queue_.needs_a_request()) {
      flow_.hurry();
    }
    outbound_.send_pending();
  }
  if (!outbound_.expects_bytes()) {
    queue_.return_spare_slot();
  }

  if (queue_.error() || one_sided_.error()) {
    fail(queue_.error() ? queue_.error() : one_sided_.error());
  } else if (state_ == State::lingering && end_arrived_ && !offers_.are_open()) {
    fail({Errc::closed, "closed"});
  }
  if (error_ && state_ < State::draining) {
    stop_queue_pair();
  }
  report_end();
}

void Endpoint::report_end() {
  SocketEvents* events = delivery_.events();
  if (events == nullptr) {
    return;
  }
  if (inbound_.is_at_end() && delivery_.is_ready()) {
    outbound_.shutdown();
    close();
    events->on_closed({Errc::end_of_stream, peer_.to_string() + " closed the connection"});
  } else if (state_ >= State::draining && !inbound_.has_whole_stream()) {
    close();
    events->on_closed(error_);
  }
}

void Endpoint::tick(size_t solicited) {
  if (state_ != State::open || error_) {
    return;
  }
  share_.tick();
  flow_.solicit(own_receives_ ? own_receives_->posted() - own_receives_->promised() : solicited);
  offers_.free_idle_windows();
  queue_.return_spare_slot();
  if (flow_.feedback_due()) {
    service_->schedule();
  }
}

}  // namespace msgr::rdma
