// Reliable-connected queue pairs: their states, attributes and paths.
#include <algorithm>
#include <cstring>

#include "test/msgr/verbs/Fabric.h"

namespace msgr::standin {
namespace {

struct Transition {
  ibv_qp_state from, to;
  int required, optional;
};

// From ibv_modify_qp(3) and the kernel's table, without alternate paths and the SQD state.
constexpr int kPortMask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
constexpr int kReadyMask = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER;
constexpr Transition kTransitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, kPortMask, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, kPortMask},
    {IBV_QPS_INIT, IBV_QPS_RTR,
     IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
         IBV_QP_MIN_RNR_TIMER,
     IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPS_RTR, IBV_QPS_RTS,
     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_TIMEOUT,
     kReadyMask},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, kReadyMask},
};

std::optional<Transition> find_transition(const Device& card, ibv_qp_state from, ibv_qp_state to) {
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) {
    return Transition{from, to, 0, 0};
  }
  if (card.is_iwarp()) {  // Only the driver takes a QP further, as it connects.
    return from <= IBV_QPS_INIT && to == IBV_QPS_INIT
               ? std::optional(Transition{from, to, 0, IBV_QP_PORT | IBV_QP_ACCESS_FLAGS})
               : std::nullopt;
  }
  for (const Transition& transition : kTransitions) {
    if (transition.from == from && transition.to == to) {
      return transition;
    }
  }
  return std::nullopt;
}

ibv_qp_attr merge_attributes(ibv_qp_attr now, const ibv_qp_attr& given, int mask) {
  const auto take = [&](int bit, auto field) {
    if ((mask & bit) != 0) {
      now.*field = given.*field;
    }
  };
  take(IBV_QP_STATE, &ibv_qp_attr::qp_state);
  take(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  take(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
  take(IBV_QP_PORT, &ibv_qp_attr::port_num);
  take(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  take(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  take(IBV_QP_DEST_QPN, &ibv_qp_attr::dest_qp_num);
  take(IBV_QP_RQ_PSN, &ibv_qp_attr::rq_psn);
  take(IBV_QP_SQ_PSN, &ibv_qp_attr::sq_psn);
  take(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  take(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  take(IBV_QP_MIN_RNR_TIMER, &ibv_qp_attr::min_rnr_timer);
  take(IBV_QP_RETRY_CNT, &ibv_qp_attr::retry_cnt);
  take(IBV_QP_RNR_RETRY, &ibv_qp_attr::rnr_retry);
  take(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  return now;
}

// What is wrong with the attributes of a QP that is in INIT, RTR or RTS; null if nothing.
const char* attribute_fault(Device& card, const ibv_qp_attr& attr) {
  const PortSpec* port = card.port(attr.port_num);
  const ibv_ah_attr& path = attr.ah_attr;
  if (port == nullptr || (!card.is_iwarp() && attr.pkey_index >= port->pkeys.size())) {
    return "no such port or partition key";
  }
  if (attr.qp_state == IBV_QPS_INIT) {
    return nullptr;
  }
  if (attr.path_mtu < IBV_MTU_256 || attr.path_mtu > port->mtu) {
    return "the path MTU exceeds the port's";
  }
  if (attr.max_dest_rd_atomic > card.spec.max_rd_atomic ||
      attr.max_rd_atomic > card.spec.max_initiated_reads.value_or(card.spec.max_rd_atomic)) {
    return "more reads in flight than the device allows";
  }
  if ((attr.dest_qp_num | attr.rq_psn | attr.sq_psn) >> 24 != 0 || path.sl > 15 ||
      std::max(attr.timeout, attr.min_rnr_timer) > 31 ||
      std::max(attr.retry_cnt, attr.rnr_retry) > 7 || path.grh.flow_label >> 20 != 0) {
    return "a value is wider than its field";
  }
  if (path.port_num != attr.port_num) {
    return "the address vector names another port";
  }
  if (port->link_layer == IBV_LINK_LAYER_ETHERNET &&
      (path.is_global == 0 || path.grh.hop_limit == 0)) {
    return "RoCE needs a global route with a hop limit";
  }
  if (path.is_global != 0 && card.gid(attr.port_num, path.grh.sgid_index) == nullptr &&
      !card.gids_changed) {
    return "the source GID index is a hole";
  }
  return nullptr;
}

bool same_gid(const ibv_gid& one, const ibv_gid& other) {
  return std::memcmp(one.raw, other.raw, sizeof(one.raw)) == 0;
}

bool port_holds(const PortSpec& port, const ibv_gid& wanted) {
  return std::ranges::any_of(port.gids, [&](const Gid& gid) {
    return gid.routable && same_gid(parse_gid(gid.address), wanted);
  });
}

const PortSpec& port_of(const Qp& qp) { return *qp.owner->card->port(qp.attr.port_num); }

// As the kernel does for RoCE: finds the source GID and the destination's link address.
int resolve_path(Qp& qp, const ibv_ah_attr& path) {
  if (port_of(qp).link_layer != IBV_LINK_LAYER_ETHERNET) {
    return 0;
  }
  const Gid* source = qp.owner->card->gid(path.port_num, path.grh.sgid_index);
  if (source == nullptr) {
    return ENODATA;
  }
  qp.source_gid = parse_gid(source->address);
  qp.gid_type = source->type;
  for (const auto& device : fabric().devices) {
    if (std::ranges::any_of(device->spec.ports, [&](const PortSpec& port) {
          return port_holds(port, path.grh.dgid);
        })) {
      return 0;
    }
  }
  return ENETUNREACH;
}

bool addresses(const Qp& sender, const Qp& receiver) {
  const PortSpec& from = port_of(sender);
  const PortSpec& to = port_of(receiver);
  if (from.state != IBV_PORT_ACTIVE || to.state != IBV_PORT_ACTIVE ||
      from.link_layer != to.link_layer || sender.attr.dest_qp_num != receiver.qp_num) {
    return false;
  }
  if (from.link_layer != IBV_LINK_LAYER_ETHERNET) {
    return sender.attr.ah_attr.dlid == to.lid;
  }
  const ibv_gid& wanted = sender.attr.ah_attr.grh.dgid;
  const bool table_may_differ =
      receiver.attr.qp_state == IBV_QPS_INIT || receiver.owner->card->gids_changed;
  return (!table_may_differ || port_holds(to, wanted)) &&
         (receiver.attr.qp_state == IBV_QPS_INIT || same_gid(receiver.source_gid, wanted));
}

uint32_t take_qp_number(Device& card) {
  constexpr uint32_t kFirst = 17;
  uint32_t number = fabric().behaviour.reuse_qp_numbers ? kFirst : kFirst + card.next_qp_number++;
  while (card.qps.contains(number)) {
    ++number;
  }
  return number;
}

void purge_completions(ibv_cq* cq, uint64_t qp_serial) {
  std::erase_if(static_cast<Cq*>(cq)->entries, [&](const Completion& completion) {
    if (completion.qp_serial == qp_serial) {
      release_completion(completion);
    }
    return completion.qp_serial == qp_serial;
  });
}

// What TCP had not yet delivered is lost. run_stalled() tells the other end.
void break_stream(Qp& qp) {
  if (qp.stream.peer_serial != 0) {
    qp.stream = {};
    fabric().broken_streams.push_back(qp.serial);
  }
}

Qp* find_stream_peer(const Qp& qp) {
  const auto found = fabric().qps.find(qp.stream.peer_serial);
  Qp* peer = found == fabric().qps.end() ? nullptr : found->second;
  return peer != nullptr && peer->attr.qp_state == IBV_QPS_RTS &&
                 port_of(qp).state == IBV_PORT_ACTIVE && port_of(*peer).state == IBV_PORT_ACTIVE
             ? peer
             : nullptr;
}

}  // namespace

void open_stream(Qp& dialler, Qp& acceptor) {
  dialler.stream.peer_serial = acceptor.serial;
  acceptor.stream.peer_serial = dialler.serial;
  dialler.stream.may_send = true;
  dialler.attr.qp_state = acceptor.attr.qp_state = IBV_QPS_RTS;
}

Qp* find_peer(const Qp& qp) {
  if (fabric().behaviour.blocked) {
    return nullptr;
  }
  if (qp.owner->card->is_iwarp()) {
    return find_stream_peer(qp);
  }
  for (const auto& device : fabric().devices) {
    const auto found = device->qps.find(qp.attr.dest_qp_num);
    Qp* peer = found == device->qps.end() ? nullptr : found->second;
    if (peer != nullptr && peer->attr.qp_state != IBV_QPS_RESET &&
        peer->attr.qp_state != IBV_QPS_ERR && addresses(qp, *peer) &&
        (peer->attr.qp_state == IBV_QPS_INIT || addresses(*peer, qp))) {
      return peer;
    }
  }
  return nullptr;
}

bool paths_agree(const Qp& sender, const Qp& receiver) {
  if (sender.owner->card->is_iwarp()) {
    return true;
  }
  const auto partition = [](const Qp& qp) {
    return port_of(qp).pkeys[qp.attr.pkey_index] & 0x7fff;
  };
  const char* fault = nullptr;
  if (sender.attr.sq_psn != receiver.attr.rq_psn) {
    fault = "the receiver expects another packet sequence number";
  } else if (sender.attr.path_mtu != receiver.attr.path_mtu) {
    fault = "the two QPs have different path MTUs";
  } else if (sender.gid_type != receiver.gid_type) {
    fault = "one QP speaks RoCE v1 and the other v2";
  } else if (partition(sender) != partition(receiver)) {
    fault = "the two QPs are in different partitions";
  } else if (sender.attr.max_rd_atomic > receiver.attr.max_dest_rd_atomic) {
    fault = "the sender may have more reads in flight than the receiver accepts";
  }
  return fault == nullptr || violate(Breach::path_mismatch, fault) == 0;
}

void fail_qp(Qp& qp) {
  if (qp.attr.qp_state == IBV_QPS_ERR) {
    return;
  }
  qp.attr.qp_state = IBV_QPS_ERR;
  break_stream(qp);
  const LastWqe last_wqe = fabric().behaviour.last_wqe;
  qp.flush_awaits_ack = qp.srq != nullptr && last_wqe == LastWqe::early;
  flush_sends(qp);
  if (qp.srq == nullptr) {
    while (!qp.receives->posted.empty()) {
      complete_receive(qp, failure(IBV_WC_WR_FLUSH_ERR), false);
    }
  } else if (last_wqe == LastWqe::late) {
    fabric().withheld_last_wqe.push_back(qp.serial);
  } else if (last_wqe != LastWqe::never) {
    raise_event(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
  }
}

void empty_qp(Qp& qp) {
  break_stream(qp);
  if (fabric().behaviour.purge_on_destroy || qp.owner->card->spec.purges_on_destroy) {
    purge_completions(qp.send_cq, qp.serial);
    purge_completions(qp.recv_cq, qp.serial);
  }
  qp.executed = qp.completed = qp.posted();
  retire_sends(qp, qp.posted());
  if (qp.srq == nullptr) {
    drop_receives(*qp.receives);
  }
}

}  // namespace msgr::standin

using namespace msgr::standin;

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  Call call("ibv_create_qp");
  const ibv_qp_init_attr& init = *qp_init_attr;
  auto* domain = call.open<Pd>(pd);
  auto* send_cq = call.open<Cq>(init.send_cq);
  auto* recv_cq = call.open<Cq>(init.recv_cq);
  auto* srq = init.srq != nullptr ? call.open<Srq>(init.srq) : nullptr;
  if (call.error() != 0) {
    return nullptr;
  }
  Device& card = *domain->owner->card;
  ibv_qp_cap cap = init.cap;
  if (srq != nullptr) {
    cap.max_recv_wr = cap.max_recv_sge = 0;
  }
  const DeviceSpec& spec = card.spec;
  if (spec.transport == IBV_TRANSPORT_UNSPECIFIED) {
    return call.fail(EOPNOTSUPP);
  }
  if (init.qp_type != IBV_QPT_RC || send_cq->owner != domain->owner ||
      recv_cq->owner != domain->owner || (srq != nullptr && srq->owner != domain->owner)) {
    return call.refuse(Breach::bad_argument, "not RC, or its parts are of different contexts");
  }
  if (std::max(cap.max_send_wr, cap.max_recv_wr) > static_cast<uint32_t>(spec.max_qp_wr) ||
      (spec.needs_both_queues && std::min(cap.max_send_wr, cap.max_recv_wr) == 0) ||
      cap.max_send_sge > static_cast<uint32_t>(spec.max_sge) ||
      cap.max_recv_sge > static_cast<uint32_t>(spec.max_receive_sge.value_or(spec.max_sge))) {
    return call.refuse(Breach::bad_argument, "the capacities are beyond the device's limits");
  }
  // No query tells the inline limit, so trying is the only way to learn it.
  if (cap.max_inline_data > spec.max_inline_bytes) {
    switch (spec.excess_inline) {
      case ExcessInline::fails:
        return call.fail(EINVAL);
      case ExcessInline::fails_without_errno:
        return nullptr;
      case ExcessInline::is_reduced:
        cap.max_inline_data = spec.max_inline_bytes;
        break;
      case ExcessInline::fails_when_posted:
        break;
    }
  }
  if (std::ssize(card.qps) >= card.spec.max_qp) {
    return call.fail(ENOMEM);
  }

  auto qp = std::make_unique<Qp>();
  const uint64_t payload_bytes =
      std::max<uint64_t>(cap.max_inline_data + 4, cap.max_send_sge * sizeof(ibv_sge));
  const uint64_t request_bytes = (spec.request_header_bytes + payload_bytes + 63) / 64 * 64;
  if (spec.rounds_inline_up) {
    cap.max_inline_data =
        std::min<uint64_t>(request_bytes - spec.request_header_bytes - 4, spec.max_inline_bytes);
  }
  qp->queue_bytes = ring_bytes(cap.max_send_wr, request_bytes) +
                    ring_bytes(cap.max_recv_wr, cap.max_recv_sge * sizeof(ibv_sge));
  if (!call.may_pin(qp->queue_bytes)) {
    return nullptr;
  }
  qp->context = pd->context;
  qp->qp_context = init.qp_context;
  qp->pd = pd;
  qp->send_cq = send_cq;
  qp->recv_cq = recv_cq;
  qp->srq = srq;
  qp->qp_type = IBV_QPT_RC;
  qp->qp_num = take_qp_number(card);
  qp->serial = fabric().next_serial++;
  qp->attr.cap = qp_init_attr->cap = cap;
  qp->signal_all = init.sq_sig_all != 0;
  std::vector<Object*> parents = {domain, send_cq, recv_cq};
  if (srq != nullptr) {
    qp->receives = srq->receives;
    parents.push_back(srq);
  } else {
    qp->receives = std::make_shared<ReceiveQueue>();
    qp->receives->depth = cap.max_recv_wr;
    qp->receives->max_sge = cap.max_recv_sge;
  }
  card.qps.emplace(qp->qp_num, qp.get());
  fabric().qps.emplace(qp->serial, qp.get());
  ++fabric().counters.qps_created;
  return adopt<ibv_qp>(std::move(qp), domain->owner, &LiveObjects::qps, parents);
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  Call call("ibv_modify_qp");
  auto* changing = call.open<Qp>(qp);
  if (changing == nullptr) {
    return call.error();
  }
  const ibv_qp_attr next = merge_attributes(changing->attr, *attr, attr_mask);
  const auto transition =
      find_transition(*changing->owner->card, changing->attr.qp_state, next.qp_state);
  if (!transition && changing->attr.qp_state == IBV_QPS_ERR && qp->state != IBV_QPS_ERR) {
    call.fail(EINVAL);  // The caller cannot have known that the QP had just failed.
  } else if (!transition) {
    call.refuse(Breach::wrong_state, "no such transition");
  } else if ((attr_mask & ~(transition->optional | IBV_QP_STATE)) != transition->required) {
    call.refuse(Breach::bad_attribute_mask, "the mask lacks or exceeds what the transition takes");
  } else if (next.qp_state == IBV_QPS_ERR) {
    fail_qp(*changing);
  } else if (next.qp_state == IBV_QPS_RESET) {
    empty_qp(*changing);
    changing->attr = {};
    changing->attr.cap = next.cap;
    changing->established = changing->flush_awaits_ack = false;
  } else if (const char* fault = attribute_fault(*changing->owner->card, next)) {
    call.refuse(Breach::bad_argument, fault);
  } else if (const int error =
                 (attr_mask & IBV_QP_AV) != 0 ? resolve_path(*changing, next.ah_attr) : 0) {
    call.fail(error);
  } else {
    changing->attr = next;
  }
  if (call.error() == 0) {
    qp->state = next.qp_state;
    run_stalled();
  }
  return call.error();
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*attr_mask*/, ibv_qp_init_attr* init_attr) {
  Call call("ibv_query_qp");
  if (const auto* opened = call.open<Qp>(qp)) {
    *attr = opened->attr;
    attr->cur_qp_state = attr->qp_state;
    *init_attr = {qp->qp_context, qp->send_cq, qp->recv_cq,       qp->srq,
                  attr->cap,      qp->qp_type, opened->signal_all};
  }
  return call.error();
}

int ibv_destroy_qp(ibv_qp* qp) { return destroy("ibv_destroy_qp", qp); }
