// Send queues: posting work requests, carrying them out and completing them.
#include <algorithm>
#include <utility>

#include "test/msgr/verbs/Fabric.h"

namespace msgr::standin {
namespace {

// How a request ended; empty while it has to wait.
using Ending = std::optional<ibv_wc_status>;

std::optional<Work> work_of(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_SEND_WITH_INV:
      return Work::send;
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return Work::write;
    case IBV_WR_RDMA_READ:
      return Work::read;
    case IBV_WR_BIND_MW:
      return Work::bind;
    case IBV_WR_LOCAL_INV:
      return Work::invalidate;
    default:
      return std::nullopt;
  }
}

Ending forced_status(const Qp& qp, Work work) {
  std::optional<WorkFailure>& failure = fabric().work_failure;
  if (!failure || qp.spared || failure->work != work || --failure->countdown > 0) {
    return std::nullopt;
  }
  ++fabric().counters.forced_failures;
  return std::exchange(failure, std::nullopt)->status;
}

void complete_next(Qp& qp, ibv_wc_status status) {
  constexpr ibv_wc_opcode kOpcodeByWork[] = {IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ,
                                             IBV_WC_BIND_MW, IBV_WC_LOCAL_INV};
  const Request& request = qp.request(qp.completed++);
  qp.executed = std::max(qp.executed, qp.completed);
  ibv_wc wc{};
  if (status != IBV_WC_SUCCESS) {
    wc = failure(status);
  } else if (qp.signal_all || (request.wr.send_flags & IBV_SEND_SIGNALED) != 0) {
    wc.opcode = kOpcodeByWork[static_cast<int>(*work_of(request.wr.opcode))];
    wc.byte_len = wc.opcode == IBV_WC_RDMA_READ ? request.bytes : UINT32_MAX;
  } else {
    return;
  }
  wc.wr_id = request.wr.wr_id;
  wc.qp_num = qp.qp_num;
  ++fabric().counters.send_completions;
  push_completion(qp.send_cq, {wc, qp.serial, qp.completed, nullptr}, false);
}

void complete_executed(Qp& qp) {
  while (qp.completed < qp.executed) {
    complete_next(qp, IBV_WC_SUCCESS);
  }
}

ibv_wc_status refuse_access(Qp& peer) {
  ++fabric().counters.remote_access_errors;
  raise_event(peer, IBV_EVENT_QP_ACCESS_ERR);
  fail_qp(peer);
  return IBV_WC_REM_ACCESS_ERR;
}

ibv_wc_status fail_receive(Qp& peer, ibv_wc_status status, ibv_wc_status senders_status) {
  complete_receive(peer, failure(status), false);
  fail_qp(peer);
  return senders_status;
}

void copy_payload(const Request& request, char* to) {
  request.inline_data.copy(to, request.inline_data.size());
  gather(request.memory, to);
}

ibv_wc_status access_remotely(Request& request, Work work, Qp& peer) {
  if (request.bytes == 0) {
    return IBV_WC_SUCCESS;  // The key of an empty access is not checked.
  }
  const auto& remote = request.wr.wr.rdma;
  char* memory =
      reach_remote(peer, remote.rkey, remote.remote_addr, request.bytes,
                   work == Work::read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE);
  if (memory == nullptr) {
    return refuse_access(peer);
  }
  if (work == Work::read) {
    scatter({memory, request.bytes}, request.memory);
    fabric().counters.read_bytes += request.bytes;
  } else {
    copy_payload(request, memory);
    fabric().counters.write_bytes += request.bytes;
  }
  return IBV_WC_SUCCESS;
}

// Carries out a SEND or a WRITE with immediate data, which use up one of the peer's receives.
Ending consume_receive(const Qp& qp, Request& request, Work work, Qp& peer) {
  const Receivers receivers = fabric().behaviour.receivers;
  if (peer.receives->posted.empty() || receivers != Receivers::ready) {
    fabric().counters.rnr_events += std::exchange(request.met_rnr, true) ? 0 : 1;
    if (peer.owner->card->is_iwarp()) {
      raise_event(peer, IBV_EVENT_QP_FATAL);
      fail_qp(peer);
      return IBV_WC_REM_OP_ERR;
    }
    const int retries_needed = receivers == Receivers::briefly_late ? 1 : 7;
    return qp.attr.rnr_retry >= retries_needed ? Ending() : IBV_WC_RNR_RETRY_EXC_ERR;
  }
  if (const Ending forced = forced_status(peer, Work::receive)) {
    return fail_receive(peer, *forced, IBV_WC_REM_OP_ERR);
  }
  const ibv_send_wr& wr = request.wr;
  Slices& buffer = peer.receives->posted.front().memory;
  ibv_wc wc{};
  wc.opcode = work == Work::send ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
  wc.byte_len = request.bytes;
  if (wr.opcode == IBV_WR_SEND_WITH_INV) {
    if (!invalidate_window(peer, wr.invalidate_rkey)) {
      return refuse_access(peer);
    }
    wc.wc_flags = IBV_WC_WITH_INV;
    wc.invalidated_rkey = wr.invalidate_rkey;
  } else if (wr.opcode != IBV_WR_SEND) {
    wc.wc_flags = IBV_WC_WITH_IMM;
    wc.imm_data = wr.imm_data;
  }

  if (work == Work::write) {
    if (const ibv_wc_status status = access_remotely(request, work, peer);
        status != IBV_WC_SUCCESS) {
      return status;
    }
  } else if (request.bytes > buffer.bytes()) {
    violate(Breach::out_of_bounds, "a SEND is larger than the buffer that receives it");
    return fail_receive(peer, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
  } else if (!still_registered(buffer)) {
    return fail_receive(peer, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
  } else {
    std::string payload(request.bytes, '\0');
    copy_payload(request, payload.data());
    scatter(payload, buffer);
    fabric().counters.send_bytes += request.bytes;
    fabric().counters.srq_bytes += peer.srq != nullptr ? request.bytes : 0;
  }
  complete_receive(peer, wc, (wr.send_flags & IBV_SEND_SOLICITED) != 0);
  return IBV_WC_SUCCESS;
}

Ending arrive(const Qp& qp, Request& request, Qp& peer) {
  const Work work = *work_of(request.wr.opcode);
  peer.stream.may_send = true;
  if (work == Work::send && request.bytes == 0 && fabric().behaviour.drop_empty_sends) {
    return IBV_WC_SUCCESS;
  }
  if (work == Work::send || request.wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    return consume_receive(qp, request, work, peer);
  }
  return access_remotely(request, work, peer);
}

bool may_deliver() { return !fabric().behaviour.hold_delivery || fabric().deliveries_allowed > 0; }

void count_delivery() { fabric().deliveries_allowed -= fabric().behaviour.hold_delivery ? 1 : 0; }

// Whether the request completes without word from the peer.
bool completes_locally(const Qp& qp, const Request& request) {
  const Work work = *work_of(request.wr.opcode);
  return qp.owner->card->is_iwarp() && (work == Work::send || work == Work::write);
}

// Keeps a copy of a request that cannot be delivered now, if the sender's TCP has room for it.
bool leave_in_stream(Qp& qp, const Request& request) {
  constexpr uint64_t kSocketBufferBytes = 256 << 10;
  constexpr uint64_t kFramingBytes = 64;
  Stream& stream = qp.stream;
  if (!completes_locally(qp, request) || request.local_fault != IBV_WC_SUCCESS ||
      !still_registered(request.memory) ||
      stream.unsent_bytes + request.bytes + stream.unsent.size() * kFramingBytes >
          kSocketBufferBytes) {
    return false;
  }
  Request& copy = stream.unsent.emplace_back();
  copy.wr = request.wr;
  copy.bytes = request.bytes;
  copy.inline_data.resize(request.bytes);
  copy_payload(request, copy.inline_data.data());
  stream.unsent_bytes += request.bytes;
  return true;
}

void drain_stream(Qp& qp) {
  while (!qp.stream.unsent.empty() && may_deliver()) {
    Qp* peer = find_peer(qp);
    if (peer == nullptr) {
      return;
    }
    Request request = std::move(qp.stream.unsent.front());
    qp.stream.unsent.pop_front();
    qp.stream.unsent_bytes -= request.bytes;
    count_delivery();
    arrive(qp, request, *peer);
  }
}

void report_broken_streams() {
  while (!fabric().broken_streams.empty()) {
    std::ranges::for_each(std::exchange(fabric().broken_streams, {}), disconnect_cm_id);
  }
}

Ending execute(Qp& qp, Request& request) {
  const Behaviour& behaviour = fabric().behaviour;
  const Work work = *work_of(request.wr.opcode);
  if (const Ending forced = forced_status(qp, work)) {
    return forced;
  }
  if (request.local_fault != IBV_WC_SUCCESS || !still_registered(request.memory)) {
    return IBV_WC_LOC_PROT_ERR;
  }
  if (work == Work::bind) {
    return bind_window(qp, request.wr);
  }
  if (work == Work::invalidate) {
    return invalidate_window(qp, request.wr.invalidate_rkey) ? IBV_WC_SUCCESS : IBV_WC_MW_BIND_ERR;
  }

  Qp* peer = find_peer(qp);
  if (peer != nullptr && peer->attr.qp_state == IBV_QPS_INIT) {
    return std::nullopt;  // It drops packets until it is ready, and the sender retries.
  }
  if (peer == nullptr || !paths_agree(qp, *peer)) {
    const bool waits = behaviour.retry_for_ever || qp.owner->card->spec.ignores_ack_timeout;
    return waits ? Ending() : IBV_WC_RETRY_EXC_ERR;
  }
  if (peer->attr.qp_state == IBV_QPS_RTR && !std::exchange(peer->established, true)) {
    raise_event(*peer, IBV_EVENT_COMM_EST);
  }
  const Ending ending = arrive(qp, request, *peer);
  return completes_locally(qp, request) ? IBV_WC_SUCCESS : ending;
}

void run_queue(Qp& qp) {
  Fabric& all = fabric();
  drain_stream(qp);
  while (qp.attr.qp_state == IBV_QPS_RTS && qp.executed < qp.posted()) {
    Request& request = qp.request(qp.executed);
    const bool needs_fabric = request.wr.opcode != IBV_WR_LOCAL_INV;
    const bool may_go = !needs_fabric || (may_deliver() && qp.stream.unsent.empty());
    const Ending ending = may_go ? execute(qp, request) : Ending();
    if (!ending && leave_in_stream(qp, request)) {
      ++qp.executed;
      continue;
    }
    // A QP that is connected to itself may have failed as the receiver.
    if (!ending || qp.attr.qp_state == IBV_QPS_ERR) {
      break;
    }
    if (needs_fabric) {
      count_delivery();
    }
    if (ending == IBV_WC_SUCCESS) {
      ++qp.executed;
    } else {
      complete_executed(qp);
      complete_next(qp, *ending);
      fail_qp(qp);
    }
  }
  flush_sends(qp);
  if (qp.attr.qp_state == IBV_QPS_RTS && !all.behaviour.hold_send_completions) {
    complete_executed(qp);
  }
  if (qp.completed < qp.posted() || !qp.stream.unsent.empty()) {
    all.stalled.insert(qp.serial);
  } else {
    all.stalled.erase(qp.serial);
  }
}

bool has_opcode(const DeviceSpec& spec, ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_BIND_MW:
    case IBV_WR_LOCAL_INV:
    case IBV_WR_SEND_WITH_INV:
      return spec.has_windows;
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return spec.has_immediate_data;
    default:
      return work_of(opcode).has_value();
  }
}

// It may be less than what creation granted.
uint32_t postable_inline_bytes(const Qp& qp) {
  const DeviceSpec& spec = qp.owner->card->spec;
  return spec.inline_lies_in_gather_list ? std::max(32U, 16 * qp.attr.cap.max_send_sge)
                                         : spec.max_inline_bytes;
}

// What is wrong with the form of a request of this many bytes; null if nothing.
const char* request_fault(const Qp& qp, const ibv_send_wr& wr, uint64_t bytes) {
  const DeviceSpec& spec = qp.owner->card->spec;
  const std::optional<Work> work = work_of(wr.opcode);
  if (static_cast<uint32_t>(wr.num_sge) > qp.attr.cap.max_send_sge ||
      (work == Work::read && wr.num_sge > spec.max_read_sge)) {
    return "too many gather entries";
  }
  if ((wr.send_flags & IBV_SEND_INLINE) != 0 && work != Work::send && work != Work::write) {
    return "this cannot be sent inline";
  }
  if (bytes > spec.max_message_bytes) {
    return "longer than the port's largest message";
  }
  if (work == Work::read && qp.attr.max_rd_atomic == 0) {
    return "a READ on a QP whose max_rd_atomic is 0";
  }
  if (work == Work::read && qp.owner->card->is_iwarp() &&
      !allow_remote_write({wr.sg_list, static_cast<size_t>(wr.num_sge)})) {
    return "on iWARP the destination of a READ needs remote write";
  }
  return nullptr;
}

void post_one(Call& call, Qp& qp, const ibv_send_wr& wr) {
  const std::span<const ibv_sge> list(wr.sg_list, std::max(wr.num_sge, 0));
  uint64_t bytes = 0;
  for (const ibv_sge& slice : list) {
    bytes += slice.length;
  }
  const DeviceSpec& spec = qp.owner->card->spec;
  const bool is_inline = (wr.send_flags & IBV_SEND_INLINE) != 0;
  if (qp.attr.qp_state != IBV_QPS_RTS && qp.attr.qp_state != IBV_QPS_ERR) {
    call.refuse(Breach::wrong_state, "the QP is not ready to send");
  } else if (qp.sends.size() >= qp.attr.cap.max_send_wr) {
    call.refuse(Breach::queue_overrun, "the send queue is full", ENOMEM);
  } else if (!has_opcode(spec, wr.opcode)) {
    call.refuse(Breach::bad_argument, "the device does not have this opcode",
                spec.unknown_opcode_error);
  } else if (const char* fault = request_fault(qp, wr, bytes)) {
    call.refuse(Breach::bad_argument, fault);
  } else if (is_inline && bytes > qp.attr.cap.max_inline_data) {
    call.refuse(Breach::bad_argument, "more inline bytes than the QP was granted",
                spec.long_inline_error);
  } else if (is_inline && bytes > postable_inline_bytes(qp)) {
    call.fail(spec.long_inline_error);  // The caller cannot have known.
  }
  if (call.error() != 0) {
    return;
  }

  if (const Work work = *work_of(wr.opcode); qp.stream.peer_serial != 0 && !qp.stream.may_send &&
                                             work != Work::bind && work != Work::invalidate) {
    violate(Breach::wrong_state, "ibv_post_send: on iWARP the dialler must send first");
  }

  Counters& totals = fabric().counters;
  Request& request = qp.sends.emplace_back();
  request.wr = wr;
  request.bytes = bytes;
  if (wr.opcode == IBV_WR_BIND_MW && spec.bind_overwrites_key &&
      fabric().objects.contains(wr.bind_mw.mw)) {
    wr.bind_mw.mw->rkey = wr.bind_mw.rkey;
  }
  if (is_inline) {
    for (const ibv_sge& slice : list) {
      request.inline_data.append(reinterpret_cast<const char*>(slice.addr), slice.length);
    }
    ++totals.inline_requests;
  } else {
    request.local_fault = claim_slices(qp.pd, list, wr.opcode == IBV_WR_RDMA_READ, request.memory);
  }
  ++totals.work_requests;
  totals.empty_sends += work_of(wr.opcode) == Work::send && bytes == 0 ? 1 : 0;
}

}  // namespace

int post_sends(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad) {
  Call call("ibv_post_send");
  *bad = wr;
  if (auto* qp = call.open<Qp>(handle)) {
    ++fabric().counters.doorbells;
    for (; wr != nullptr && call.error() == 0; wr = wr->next) {
      *bad = wr;
      post_one(call, *qp, *wr);
    }
    run_queue(*qp);
    report_broken_streams();
  }
  return call.error();
}

void retire_sends(Qp& qp, uint64_t before) {
  for (; qp.retired < before; ++qp.retired) {
    if (!qp.owner->dead) {
      check_unchanged(qp.sends.front().memory);
    }
    release_slices(qp.sends.front().memory);
    qp.sends.pop_front();
  }
}

void flush_sends(Qp& qp) {
  while (qp.attr.qp_state == IBV_QPS_ERR && !qp.flush_awaits_ack && qp.completed < qp.posted()) {
    complete_next(qp, IBV_WC_WR_FLUSH_ERR);
  }
}

void run_stalled() {
  Fabric& all = fabric();
  for (auto next = all.stalled.begin(); next != all.stalled.end();) {
    run_queue(*all.qps.at(*next++));
  }
  report_broken_streams();
}

}  // namespace msgr::standin
