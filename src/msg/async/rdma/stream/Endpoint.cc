#include "msg/async/rdma/stream/Endpoint.h"

#include <fmt/core.h>

#include <cstring>
#include <utility>

namespace msgr::rdma {
namespace {

constexpr Duration kLingerTime = std::chrono::seconds(2);
constexpr Duration kSuspectTime = std::chrono::milliseconds(10);
/// Some devices never raise the event.
constexpr Duration kLastWqeWait = std::chrono::milliseconds(100);
constexpr Duration kNudgeDelay = std::chrono::milliseconds(250);
constexpr Duration kCmReplyPoll = std::chrono::milliseconds(20);

}  // namespace

// Opening

Endpoint::Endpoint(std::shared_ptr<DeviceContext> context, Route route)
    : context_(std::move(context)),
      route_(std::move(route)),
      service_(context_->worker().make_deferred([this] { service(); })),
      timer_(context_->worker().make_timer([this] { on_timer(); })),
      pair_(*context_, route_),
      share_(context_->budget(), flow_),
      queue_(*context_, pair_, *service_),
      offered_(*context_, queue_, flow_),
      outbound_(*context_, queue_, flow_, offered_),
      inbound_(*context_, queue_, flow_, delivery_),
      one_sided_(*context_, queue_, *service_) {}

Result<std::shared_ptr<Endpoint>> Endpoint::create(std::shared_ptr<DeviceContext> context,
                                                   Route route, bool client) {
  auto endpoint = std::make_shared<Endpoint>(std::move(context), std::move(route));
  if (Error error = endpoint->create_queue_pair(client)) {
    endpoint->destroy_queue_pair();
    return error;
  }
  endpoint->context_->add(endpoint->pair_.number(), endpoint);
  return endpoint;
}

Error Endpoint::create_queue_pair(bool client) {
  if (Error error = share_.claim(client)) {
    return error;
  }
  if (Error error = pair_.create()) {
    return error;
  }
  queue_.start();
  hello_ = pair_.make_hello();
  hello_.flags |= context_->settings().use_bulk_queue_pair ? QueuePairHello::bulk : 0;
  ReceiveQueue* receives = context_->shared_receives();
  if (receives == nullptr) {
    receives = &own_receives_.emplace(context_->receive_pool(), context_->device(), pair_.get());
  }
  return share_.post_buffers(*receives);
}

Error Endpoint::connect(const QueuePairHello& peer, const SideChannel& channel, bool dialler) {
  local_ = channel.local();
  peer_ = channel.peer();
  dialler_ = dialler;
  const Result<Terms> terms =
      Terms::agree(hello_, peer, local_, peer_, context_->settings().filter.names_gid());
  if (error() || !terms) {
    return error() ? error() : terms.error();
  }
  terms_ = *terms;
  if (!dialler && peer.flow_label != 0) {
    hello_.flow_label = peer.flow_label;
  }
  if (terms_.bulk) {
    bulk_ = std::make_unique<BulkPath>(
        BulkParent{context_, route_, local_, peer_, hello_.flow_label, service_.get()}, queue_,
        flow_, delivery_, terms_);
  }
  outbound_.configure(terms_, pair_.can_gather(), bulk_ ? &bulk_->sender() : nullptr);
  if (terms_.use_cm) {
    return connect_by_cm(peer);
  }
  if (dialler) {
    opening_.on_dialled();
  }
  return pair_.connect(terms_, hello_, peer);
}

Error Endpoint::connect_by_cm(const QueuePairHello& peer) {
  cm_ = std::make_unique<CmConnection>(*context_, pair_, terms_, [this](const Error& error) {
    if (error) {
      fail(error);
    } else {
      opening_.on_dialled();
      service_->schedule();
    }
  });
  if (dialler_) {
    return cm_->dial(local_, peer_.with_port(peer.cm_port), peer.cm_cookie);
  }
  return cm_->listen(local_, hello_);
}

void Endpoint::prove_path(std::unique_ptr<SideChannel> channel, Task done) {
  channel_ = std::move(channel);
  channel_->set_handler(*this);
  on_proof_ended_ = std::move(done);
  service_->schedule();
}

void Endpoint::end_proof() {
  if (const Task done = std::move(on_proof_ended_)) {
    done();
  }
}

void Endpoint::on_record(const Record& record) {
  if (const auto* refusal = std::get_if<Refusal>(&record)) {
    fail(refusal->to_error(peer_.to_string()));
    channel_->close();
  } else {
    on_foreign_bytes();
  }
}

void Endpoint::on_foreign_bytes() {
  fail({Errc::protocol_error, peer_.to_string() + " sent stray bytes on the RDMA side channel"});
}

// The user's calls

SocketInfo Endpoint::info() const {
  const Device& device = context_->device();
  return {.stack = "rdma",
          .local = local_,
          .peer = peer_,
          .rdma = RdmaInfo{.device = device.name(),
                           .port = route_.port,
                           .protocol = std::string(to_string(route_.fabric)),
                           .gid_index = route_.gid_index,
                           .mtu_bytes = mtu_bytes(terms_.mtu),
                           .inline_bytes = pair_.inline_bytes(),
                           .send_sges = pair_.can_gather() ? kMaxGatherPieces : 1,
                           .send_bytes = static_cast<unsigned>(terms_.message_bytes),
                           .send_queue_depth = pair_.depth(),
                           .read_depth = terms_.read_depth,
                           .uses_shared_receive_queue = context_->srq() != nullptr,
                           .has_memory_windows = device.has_windows(),
                           .uses_rdma_cm = terms_.use_cm,
                           .uses_bulk_queue_pair = terms_.bulk}};
}

void Endpoint::start(SocketEvents& events) {
  starting_user_ = delivery_.is_stopped() ? nullptr : &events;
  service_->schedule();
}

void Endpoint::send(BufferList& bytes) {
  if (is_running()) {
    if (bulk_) {
      bulk_->send_notices();
    }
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

// As TCP would, it lets the bytes that were taken get through. But a close without a shutdown
// cancels what the peer has yet to pull, and any close ends one-sided access at once.
void Endpoint::close() {
  if (delivery_.is_stopped()) {
    return;
  }
  delivery_.stop();
  starting_user_ = nullptr;
  on_proof_ended_ = {};
  observer_ = {};
  const Error closed(Errc::closed, "the connection was closed");
  if (is_running() && one_sided_.is_idle() && (outbound_.is_shut_down() || !awaits_peer())) {
    closing_.linger();
    one_sided_.stop(closed);
    timer_->set(context_->worker().now() + kLingerTime);
    shutdown();
  } else {
    fail(closed);
  }
}

void Endpoint::on_session_ready(const SessionHints& hints) {
  // The hello's claim to be a daemon was not authenticated.
  if (!dialler_ && hints.peer_type == EntityType::client) {
    if (Error error = share_.count_as_client()) {
      fail(std::move(error));
    }
  }
  if (bulk_) {
    bulk_->receiver().placement().set_limit(hints.receive_limit_bytes);
  }
}

void Endpoint::mark_section(uint64_t offset, size_t size) {
  if (bulk_ && is_running()) {
    bulk_->sender().mark_section(offset, size);
  }
}

Buffer Endpoint::section_memory(uint64_t offset, size_t size) {
  return bulk_ ? bulk_->receiver().placement().section_memory(offset, size) : Buffer();
}

// Completions

void Endpoint::on_completion(const ibv_wc& completion, Slot* slot) {
  if (completion.status != IBV_WC_SUCCESS) {
    if (slot != nullptr) {
      closing_.break_input();
    } else {
      queue_.mark_broken();
    }
    on_request_failed(completion.status);
  }
  if (slot == nullptr) {
    on_request_done(completion.wr_id);
  } else if (closing_.reads_messages()) {
    on_message(slot, completion.byte_len);
  } else {
    recycle(slot);
  }
  advance();
  service_->schedule();
}

void Endpoint::recycle(Slot* slot) {
  if (!own_receives_) {
    context_->recycle(slot);
  } else if (!error() && closing_.reads_messages()) {  // Or else it would only be flushed again.
    if (Error error = own_receives_->recycle(slot)) {
      fail(std::move(error));
    }
  }
}

void Endpoint::on_message(Slot* slot, size_t size) {
  Header header;
  std::memcpy(&header, slot->data, sizeof header);
  const bool valid = size >= sizeof header && size <= context_->settings().buffer_bytes &&
                     flow_.accept(header) &&
                     read_message(header, {slot->data + sizeof header, size - sizeof header});
  recycle(slot);
  if (!valid) {
    closing_.break_input();
    fail({Errc::protocol_error, peer_.to_string() + " broke the rules of the RDMA stream"});
  } else if (!error()) {
    flow_.reposted();
    share_.on_message(header);
  }
}

bool Endpoint::read_message(const Header& header, Bytes body) {
  if (!opening_.on_received(header.kind == Header::Kind::open) ||
      (header.is_step() && inbound_.has_received_end())) {
    return false;
  }
  if (header.has(Header::staging_request)) {
    inbound_.on_staging_request();
  }
  if (header.has(Header::staging_permit)) {
    offered_.on_staging_permit();
  }
  if (header.has(Header::crowded) && bulk_) {
    bulk_->sender().dialler().on_peer_crowded();
  }
  if (header.has(Header::end_received)) {
    outbound_.on_end_arrived();
  }
  PullOffer offer;
  switch (header.kind) {
    case Header::Kind::feedback:
    case Header::Kind::open:
      return true;
    case Header::Kind::end:
      inbound_.accept_end();
      if (context_->device().is_iwarp()) {
        flow_.raise(Header::end_received);
        flow_.hurry();
      }
      return true;
    case Header::Kind::offer:
      if (!terms_.pulls || bulk_ || body.size() < sizeof offer) {
        return false;
      }
      std::memcpy(&offer, body.last(sizeof offer).data(), sizeof offer);
      body = body.first(body.size() - sizeof offer);
      [[fallthrough]];
    case Header::Kind::bytes:
      bulk_ ? bulk_->receiver().on_bytes(body) : inbound_.accept(body, offer);
      return true;
    default:
      // What answers our own bulk data means nothing once that has been dropped.
      const bool is_moot = error() && (header.kind == Header::Kind::bulk_answer ||
                                       header.kind == Header::Kind::bulk_ready);
      return bulk_ && (is_moot || bulk_->on_message(header.kind, body));
  }
}

void Endpoint::on_request_done(uint64_t request_id) {
  switch (queue_.retire(request_id)) {
    case SendQueue::Purpose::none:
      break;
    case SendQueue::Purpose::end:
      // On iWARP a completion says only that our own TCP has the bytes, so the peer must answer.
      if (!context_->device().is_iwarp()) {
        outbound_.on_end_arrived();
      }
      break;
    case SendQueue::Purpose::pull:
      inbound_.on_pulled();
      break;
    case SendQueue::Purpose::invalidate:
      offered_.on_invalidated();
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
  if (opening_.must_send() && outbound_.send_open()) {
    opening_.on_sent();
    if (!opening_.is_open() && closing_.phase() == Phase::running &&
        context_->device().is_iwarp()) {
      timer_->set(context_->worker().now() + kNudgeDelay);
    }
  }
  if (on_proof_ended_ && opening_.is_open()) {
    end_proof();
  }
  offered_.advance();
  inbound_.advance();
  if (bulk_) {
    bulk_->advance();
  }
  one_sided_.advance();
  if (delivery_.events() != nullptr && outbound_.take_writable()) {
    delivery_.events()->on_writable();
  }
}

// It runs at the end of the turn, so that feedback can ride on what the user has sent by then.
void Endpoint::service() {
  if (SocketEvents* events = std::exchange(starting_user_, nullptr)) {
    delivery_.start(*events);
    events->on_connected();
  }
  const auto may_send = [this] {
    return opening_.is_open() && closing_.phase() <= Phase::lingering;
  };
  if (bulk_ && may_send()) {
    bulk_->service();
  }
  advance();
  if (bulk_ && may_send()) {
    bulk_->send_notices();
    check_bulk_path();
  }
  if (may_send()) {
    inbound_.answer_staging_request();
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
  } else if (delivery_.is_stopped() && outbound_.has_end_arrived() && !awaits_peer()) {
    // The close has got through, so the path is not blamed even if later retries ran out.
    fail({Errc::closed, "closed"});
  }
  if (closing_.phase() == Phase::failed) {
    stop_queue_pair();
  }
  report_end();
}

void Endpoint::check_bulk_path() {
  if (const BulkQueuePair* pair = bulk_->failed_pair()) {
    const std::optional<ibv_wc_status> status = pair->failed_status();
    status ? on_request_failed(*status) : fail(pair->error());
  }
}

void Endpoint::report_end() {
  SocketEvents* events = delivery_.events();
  if (events == nullptr) {
    return;
  }
  const BulkReceiver* bulk = bulk_ ? &bulk_->receiver() : nullptr;
  if (inbound_.is_at_end() && (bulk == nullptr || bulk->has_delivered_all()) &&
      delivery_.is_ready()) {
    outbound_.shutdown();
    close();
    events->on_closed({Errc::end_of_stream, peer_.to_string() + " closed the connection"});
  } else if (closing_.phase() >= Phase::draining &&
             (!inbound_.has_whole_stream() || (bulk != nullptr && bulk->awaits_peer()))) {
    close();
    events->on_closed(error());
  }
}

void Endpoint::tick(size_t solicited) {
  if (!is_running()) {
    return;
  }
  share_.tick();
  if (bulk_) {
    bulk_->tick();
  }
  flow_.solicit(own_receives_ ? own_receives_->posted() - own_receives_->promised() : solicited);
  offered_.free_idle_windows();
  queue_.return_spare_slot();
  if (flow_.feedback_due()) {
    service_->schedule();
  }
}

// Closing

void Endpoint::fail(Error error) {
  if (closing_.fail(std::move(error))) {
    stop_posting();
  }
}

void Endpoint::stop_posting() {
  queue_.stop();
  if (bulk_) {
    bulk_->sender().stop();
  }
  one_sided_.stop(error());
  service_->schedule();
}

std::string Endpoint::describe_failure(const char* reason) const {
  return fmt::format("RDMA to {} through {} failed with \"{}\"", peer_.to_string(), route_.name(),
                     reason);
}

void Endpoint::on_request_failed(ibv_wc_status status) {
  if (!closing_.is_news(status)) {
    return;
  }
  closing_.on_request_failed(status, describe_failure(ibv_wc_status_str(status)));
  if (closing_.phase() == Phase::suspecting) {
    queue_.stop();
    timer_->set(context_->worker().now() + kSuspectTime);
  } else {
    stop_posting();
  }
}

void Endpoint::on_event(const DeviceEvent& event) {
  if (event.serial != pair_.serial()) {
    return;
  }
  if (event.type == IBV_EVENT_QP_LAST_WQE_REACHED) {
    pair_.on_last_wqe_reached();
    if (closing_.phase() == Phase::draining) {
      timer_->set(context_->worker().now());
      return;
    }
    // The queue pair has failed by itself. A completion may say why.
    context_->completions().catch_up();
  }
  if (closing_.phase() != Phase::suspecting) {
    fail({event.type == IBV_EVENT_QP_FATAL ? Errc::device_failed : Errc::connection_lost,
          describe_failure(ibv_event_type_str(event.type))});
  }
}

void Endpoint::on_timer() {
  if (closing_.phase() == Phase::running) {
    // siw's acceptor overlooks a message that arrives just after its reply, until another follows.
    if (!opening_.is_open()) {
      flow_.hurry();
      outbound_.send_pending();
    }
  } else if (closing_.phase() != Phase::draining) {
    fail(closing_.timeout_error());
  } else if (cm_ && cm_->awaits_reply()) {
    timer_->set(context_->worker().now() + kCmReplyPoll);
  } else {
    const std::shared_ptr<Endpoint> self = shared_from_this();
    destroy_queue_pair();
  }
}

void Endpoint::stop_queue_pair() {
  // The side channel, or a failure on another CQ, may have overtaken the peer's last messages.
  context_->completions().catch_up();
  closing_.drain();
  if (bulk_) {
    bulk_->receiver().stop();
  }
  if (channel_) {
    if (error().code() != Errc::closed && error().code() != Errc::connection_lost) {
      channel_->send(Refusal::from(error()));
    }
    channel_->close();
  }
  const bool may_hold_buffers = pair_.stop();
  timer_->set(context_->worker().now() + (may_hold_buffers ? kLastWqeWait : Duration()));
  if (observer_) {
    observer_(error());
  }
  end_proof();
}

void Endpoint::destroy_queue_pair() {
  const bool was_added = closing_.phase() == Phase::draining;
  // Some drivers drop a queue pair's completions with it, and the SRQ buffers that they name.
  // Others leave them, and they must not be taken for those of the next queue pair of that number.
  if (was_added) {
    context_->completions().catch_up();
  }
  queue_.mark_broken();
  // Some devices cannot destroy a queue pair that has windows bound. The memory under the windows
  // is kept until the queue pair is gone.
  std::vector<Buffer> buffers;
  offered_.free_all_windows(buffers);
  one_sided_.free_all_windows(buffers);
  cm_.reset();
  const bool destroyed = pair_.destroy();
  if (was_added) {
    context_->completions().catch_up();
    context_->remove(pair_.number());
  }
  closing_.destroy();
  channel_.reset();
  share_.release();

  if (destroyed) {
    buffers.clear();
    queue_.release_all();
    pair_.release_completion_room();
    if (own_receives_) {
      own_receives_->release_all();
    }
  } else {
    const size_t receive_slots = own_receives_ ? own_receives_->posted() : kBaseCredits;
    const size_t slot_bytes =
        queue_.abandon(buffers) + receive_slots * context_->settings().buffer_bytes;
    context_->abandon_queue_pair(std::move(buffers), slot_bytes);
  }
  inbound_.drop_unfinished_pulls();
  one_sided_.finish();
}

}  // namespace msgr::rdma
