#include <fmt/core.h>

#include "msg/async/rdma/stream/CmConnection.h"
#include "msg/async/rdma/stream/Endpoint.h"

namespace msgr::rdma {
namespace {

using std::chrono::milliseconds;

constexpr Duration kLingerTime = milliseconds(2000);
/// Some devices never raise the event.
constexpr Duration kLastWqeWait = milliseconds(100);
constexpr Duration kSideChannelWait = milliseconds(10);

/// What a failed request leads to: flushes, and a peer that hangs up or finds us gone.
bool is_symptom(Errc code) { return code == Errc::connection_lost || code == Errc::unreachable; }

}  // namespace

// As TCP would, it lets the bytes that were taken get through. But a close without a shutdown
// cancels what the peer has yet to pull, and any close ends one-sided access at once.
void Endpoint::close() {
  delivery_.stop();
  unannounced_ = nullptr;
  on_settled_ = {};
  observer_ = {};
  const Error closed(Errc::closed, "the connection was closed");
  one_sided_.stop(error_ ? error_ : closed);
  if (state_ == State::open && !error_ && !suspicion_ && one_sided_.is_idle() &&
      (outbound_.is_shut_down() || !offers_.are_open())) {
    state_ = State::lingering;
    timer_->set(device_context_->worker().now() + kLingerTime);
    shutdown();
  } else if (state_ != State::lingering) {
    fail(closed);
  }
}

void Endpoint::fail(Error error) {
  if (!error_) {
    error_ = std::move(error);
    queue_.stop();
    one_sided_.stop(error_);
    service_->schedule();
  }
}

// The side channel or another CQ can bring the symptom before the cause.
void Endpoint::fail_by_request(Error cause) {
  if (state_ < State::draining && is_symptom(error_.code())) {
    error_ = {};
  }
  fail(std::move(cause));
}

void Endpoint::fail_by_protocol() {
  input_broken_ = true;
  fail({Errc::protocol_error, peer_.to_string() + " broke the rules of the RDMA stream"});
}

void Endpoint::on_request_failed(const ibv_wc& completion) {
  const bool is_vague =
      completion.status == IBV_WC_RETRY_EXC_ERR || completion.status == IBV_WC_WR_FLUSH_ERR;
  if (suspicion_ || (error_ && is_vague)) {
    return;
  }
  const std::string what =
      fmt::format("RDMA to {} through {} failed with \"{}\"", peer_.to_string(), route_.name(),
                  ibv_wc_status_str(completion.status));
  switch (completion.status) {
    case IBV_WC_RETRY_EXC_ERR:
      // A peer that has just closed looks the same. Its side channel tells the two apart.
      suspicion_ = {Errc::unreachable,
                    what + "; check the fabric, the MTUs, and that firewalls pass UDP port 4791"};
      queue_.stop();
      timer_->set(device_context_->worker().now() + kSideChannelWait);
      break;
    case IBV_WC_REM_ACCESS_ERR:
      fail_by_request(
          {Errc::permission_denied, what + "; the peer's memory is not, or no longer, exposed"});
      break;
    case IBV_WC_WR_FLUSH_ERR:
      fail({Errc::connection_lost, what});
      break;
    default:
      fail_by_request({Errc::device_failed, what + "; see the kernel's log"});
      break;
  }
}

void Endpoint::on_event(const DeviceEvent& event) {
  if (event.serial != pair_.serial()) {
    return;
  }
  if (event.type == IBV_EVENT_QP_LAST_WQE_REACHED) {
    last_wqe_reached_ = true;
    if (state_ == State::draining) {
      timer_->set(device_context_->worker().now());
      return;
    }
    // The queue pair has failed by itself. A completion may say why.
    device_context_->completions().catch_up();
  }
  if (!suspicion_) {
    fail({event.type == IBV_EVENT_QP_FATAL ? Errc::device_failed : Errc::connection_lost,
          fmt::format("RDMA to {} through {} failed with \"{}\"", peer_.to_string(), route_.name(),
                      ibv_event_type_str(event.type))});
  }
}

void Endpoint::on_timer() {
  if (state_ == State::draining) {
    const std::shared_ptr<Endpoint> self = shared_from_this();
    destroy_queue_pair();
  } else {
    fail(suspicion_ ? suspicion_ : Error(Errc::closed, "closed"));
  }
}

void Endpoint::stop_queue_pair() {
  // The side channel, or a failure on another CQ, may have overtaken the peer's last messages.
  device_context_->completions().catch_up();
  state_ = State::draining;
  if (channel_) {
    if (error_.code() != Errc::closed && error_.code() != Errc::connection_lost) {
      channel_->send(Refusal::from(error_));
    }
    channel_->close();
  }
  const bool wait = pair_.stop() && !last_wqe_reached_;
  timer_->set(device_context_->worker().now() + (wait ? kLastWqeWait : Duration()));
  if (observer_) {
    observer_(error_);
  }
  settle();
}

void Endpoint::destroy_queue_pair() {
  const bool was_listed = state_ == State::draining;
  // Some drivers drop a queue pair's completions with it, and the SRQ buffers that they name.
  // Others leave them, and they must not be taken for the next queue pair's of that number.
  if (was_listed) {
    device_context_->completions().catch_up();
  }
  output_broken_ = true;
  // Some devices cannot destroy a queue pair that has windows bound.
  offers_.free_all_windows();
  one_sided_.free_all_windows();
  const bool destroyed = pair_.destroy();
  cm_.reset();
  if (was_listed) {
    device_context_->completions().catch_up();
    device_context_->remove(pair_.number());
  }
  state_ = State::gone;
  channel_.reset();
  share_.leave();

  std::vector<Buffer> buffers;
  offers_.surrender(buffers);
  one_sided_.surrender(buffers);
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
        queue_.abandon(buffers) + receive_slots * device_context_->settings().buffer_bytes;
    device_context_->stack().memory.quarantine(std::move(buffers), slot_bytes);
    device_context_->fail({Errc::device_failed, "ibv_destroy_qp failed on " +
                                                    device_context_->device().name() +
                                                    "; see the kernel's log"});
  }
  inbound_.drop_unfinished_pulls();
  one_sided_.finish();
}

}  // namespace msgr::rdma
