// Completion queues, their channels, and receive queues.
#include <bit>

#include "test/msgr/verbs/Fabric.h"

namespace msgr::standin {
namespace {

// Posts a chain, as far as it is valid. `failed_qp` is the owning QP if that is in error.
int post_chain(Call& call, const ibv_pd* pd, ReceiveQueue& queue, Qp* failed_qp, ibv_recv_wr* wr,
               ibv_recv_wr** bad) {
  for (; wr != nullptr && call.error() == 0; wr = wr->next) {
    *bad = wr;
    Receive receive{wr->wr_id, {}};
    if (queue.posted.size() + queue.unpolled >= queue.depth) {
      call.refuse(Breach::queue_overrun, "the receive queue is full", ENOMEM);
    } else if (static_cast<uint32_t>(wr->num_sge) > queue.max_sge) {
      call.refuse(Breach::bad_argument, "too many scatter entries");
    } else if (claim_slices(pd, {wr->sg_list, static_cast<size_t>(wr->num_sge)}, true,
                            receive.memory) != IBV_WC_SUCCESS) {
      call.fail(EINVAL);
    } else {
      queue.posted.push_back(std::move(receive));
      if (failed_qp != nullptr) {
        complete_receive(*failed_qp, failure(IBV_WC_WR_FLUSH_ERR), false);
      }
    }
  }
  run_stalled();
  return call.error();
}

}  // namespace

ibv_wc failure(ibv_wc_status status) {
  // Only wr_id, status, qp_num and vendor_err are defined, so the rest is made to mislead.
  ibv_wc wc{};
  wc.status = status;
  wc.opcode = IBV_WC_COMP_SWAP;
  wc.byte_len = wc.imm_data = wc.wc_flags = UINT32_MAX;
  return wc;
}

void push_completion(ibv_cq* handle, Completion completion, bool solicited) {
  auto& cq = *static_cast<Cq*>(handle);
  if (std::ssize(cq.entries) == cq.cqe) {
    violate(Breach::cq_overrun, "a CQ of " + std::to_string(cq.cqe) + " entries overran");
    cq.owner->events.push({handle, {.element = {.cq = handle}, .event_type = IBV_EVENT_CQ_ERR}});
  }
  solicited |= completion.wc.status != IBV_WC_SUCCESS;
  cq.entries.push_back(std::move(completion));
  if (cq.armed == Cq::Armed::any || (cq.armed == Cq::Armed::solicited && solicited)) {
    cq.armed = Cq::Armed::no;
    static_cast<Channel*>(cq.channel)->events.push({handle, {}});
  }
}

void release_completion(const Completion& completion) {
  if (completion.frees_slot_of) {
    --completion.frees_slot_of->unpolled;
  } else if (const auto qp = fabric().qps.find(completion.qp_serial); qp != fabric().qps.end()) {
    retire_sends(*qp->second, completion.frees_sends_before);
  }
}

void complete_receive(Qp& qp, ibv_wc wc, bool solicited) {
  ReceiveQueue& queue = *qp.receives;
  wc.wr_id = queue.posted.front().wr_id;
  wc.qp_num = qp.qp_num;
  release_slices(queue.posted.front().memory);
  queue.posted.pop_front();
  ++queue.unpolled;
  ++fabric().counters.receive_completions;
  push_completion(qp.recv_cq, {wc, qp.serial, 0, qp.receives}, solicited);

  if (auto* srq = static_cast<Srq*>(qp.srq); srq != nullptr && queue.posted.size() < srq->limit) {
    srq->limit = 0;
    qp.owner->events.push(
        {qp.srq, {.element = {.srq = qp.srq}, .event_type = IBV_EVENT_SRQ_LIMIT_REACHED}});
  }
}

void drop_receives(ReceiveQueue& queue) {
  for (Receive& receive : queue.posted) {
    release_slices(receive.memory);
  }
  queue.posted.clear();
}

int poll_completions(ibv_cq* handle, int max_entries, ibv_wc* out) {
  Call call("ibv_poll_cq", Call::reads_queue);
  auto* cq = call.open<Cq>(handle);
  if (cq == nullptr) {
    return -call.error();
  }
  int count = 0;
  for (; count < max_entries && !cq->entries.empty(); cq->entries.pop_front()) {
    out[count++] = cq->entries.front().wc;
    release_completion(cq->entries.front());
  }
  return count;
}

int arm_completions(ibv_cq* handle, int solicited_only) {
  const Call::Presence presence;
  std::unique_lock lock(fabric().mutex);
  const auto hook = fabric().before_arming;
  lock.unlock();
  if (hook) {
    hook(handle);
  }

  Call call("ibv_req_notify_cq");
  auto* cq = call.open<Cq>(handle);
  if (cq != nullptr && cq->channel == nullptr) {
    call.refuse(Breach::bad_argument, "the CQ has no channel");
  } else if (cq != nullptr && cq->armed != Cq::Armed::any) {
    cq->armed = solicited_only != 0 ? Cq::Armed::solicited : Cq::Armed::any;
  }
  return call.error();
}

int post_shared_receives(ibv_srq* handle, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  Call call("ibv_post_srq_recv");
  *bad = wr;
  const auto* srq = call.open<Srq>(handle);
  return srq == nullptr ? call.error()
                        : post_chain(call, srq->pd, *srq->receives, nullptr, wr, bad);
}

int post_receives(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  Call call("ibv_post_recv");
  *bad = wr;
  auto* qp = call.open<Qp>(handle);
  if (qp != nullptr && (qp->srq != nullptr || qp->attr.qp_state == IBV_QPS_RESET)) {
    call.refuse(Breach::wrong_state, "the QP is in RESET, or uses an SRQ");
  } else if (qp != nullptr) {
    post_chain(call, qp->pd, *qp->receives, qp->attr.qp_state == IBV_QPS_ERR ? qp : nullptr, wr,
               bad);
  }
  return call.error();
}

uint64_t ring_bytes(uint64_t entries, uint64_t entry_bytes) {
  return entries == 0 ? 0 : std::max<uint64_t>(std::bit_ceil(entries * entry_bytes), 4096);
}

}  // namespace msgr::standin

using namespace msgr::standin;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  Call call("ibv_create_comp_channel");
  auto* owner = call.open<Context>(context);
  if (owner == nullptr) {
    return nullptr;
  }
  auto channel = std::make_unique<Channel>();
  channel->context = context;
  channel->fd = channel->events.descriptor();
  if (channel->fd < 0) {
    return call.fail(EMFILE);
  }
  return adopt<ibv_comp_channel>(std::move(channel), owner, &LiveObjects::channels, {owner});
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return destroy("ibv_destroy_comp_channel", channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  Call call("ibv_create_cq");
  auto* owner = call.open<Context>(context);
  if (owner == nullptr || (channel != nullptr && !call.admit(channel))) {
    return nullptr;
  }
  if (cqe < 1 || cqe > owner->card->spec.max_cqe || comp_vector < 0 ||
      comp_vector >= context->num_comp_vectors ||
      (channel != nullptr && channel->context != context)) {
    return call.refuse(Breach::bad_argument,
                       "the size, vector or channel does not suit the device");
  }
  auto cq = std::make_unique<Cq>();
  cq->queue_bytes = ring_bytes(cqe + 1, 64);
  if (!call.may_pin(cq->queue_bytes)) {
    return nullptr;
  }
  cq->context = context;
  cq->channel = channel;
  cq->cq_context = cq_context;
  cq->cqe = cqe;
  cq->serial = fabric().next_serial++;
  cq->completion_vector = comp_vector;
  Object* parent = owner;
  if (channel != nullptr) {
    parent = static_cast<Channel*>(channel);
  }
  return adopt<ibv_cq>(std::move(cq), owner, &LiveObjects::cqs, {parent});
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
  Call call("ibv_resize_cq");
  auto* resized = call.open<Cq>(cq);
  if (resized == nullptr) {
    return call.error();
  }
  const uint64_t bytes = ring_bytes(cqe + 1, 64);
  if (!resized->owner->card->spec.can_resize_cq) {
    call.fail(EOPNOTSUPP);
  } else if (cqe < std::ssize(resized->entries) || cqe > resized->owner->card->spec.max_cqe) {
    call.refuse(Breach::bad_argument, "the size is too small for its entries, or too large");
  } else if (call.may_pin(bytes)) {
    fabric().counters.queue_bytes += bytes - resized->queue_bytes;
    resized->queue_bytes = bytes;
    resized->cqe = cqe;
  }
  return call.error();
}

int ibv_destroy_cq(ibv_cq* cq) { return destroy("ibv_destroy_cq", cq); }

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  Call call("ibv_get_cq_event", Call::reads_queue);
  auto* opened = call.open<Channel>(channel);
  const auto event = opened != nullptr ? opened->events.pop(call.lock) : std::nullopt;
  if (!event) {
    return -1;
  }
  *cq = static_cast<ibv_cq*>(event->about);
  *cq_context = (*cq)->cq_context;
  ++static_cast<Cq*>(*cq)->unacknowledged_events;
  return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned int nevents) {
  Call call("ibv_ack_cq_events", Call::reads_queue);
  if (auto* opened = call.open<Cq>(cq)) {
    opened->unacknowledged_events -= static_cast<int>(nevents);
    if (opened->unacknowledged_events < 0) {
      call.refuse(Breach::bad_argument, "more events than were got");
    }
  }
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  Call call("ibv_create_srq");
  auto* domain = call.open<Pd>(pd);
  if (domain == nullptr) {
    return nullptr;
  }
  const DeviceSpec& spec = domain->owner->card->spec;
  const ibv_srq_attr& attr = srq_init_attr->attr;
  if (!spec.has_srq) {
    return call.fail(EOPNOTSUPP);
  }
  if (attr.max_wr < 1 || attr.max_wr > static_cast<uint32_t>(spec.max_srq_wr) ||
      attr.max_sge > static_cast<uint32_t>(spec.max_receive_sge.value_or(spec.max_sge))) {
    return call.refuse(Breach::bad_argument, "the size is beyond the device's limits");
  }
  auto srq = std::make_unique<Srq>();
  srq->queue_bytes = ring_bytes(attr.max_wr + 1, (attr.max_sge + 1) * sizeof(ibv_sge));
  if (!call.may_pin(srq->queue_bytes)) {
    return nullptr;
  }
  srq->context = pd->context;
  srq->pd = pd;
  srq->srq_context = srq_init_attr->srq_context;
  srq->receives->depth = attr.max_wr;
  srq->receives->max_sge = attr.max_sge;
  fabric().srqs.insert(srq.get());
  return adopt<ibv_srq>(std::move(srq), domain->owner, &LiveObjects::srqs, {domain});
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  Call call("ibv_modify_srq");
  if (auto* opened = call.open<Srq>(srq)) {
    if (srq_attr_mask != IBV_SRQ_LIMIT || srq_attr->srq_limit > opened->receives->depth) {
      call.refuse(Breach::bad_argument,
                  "the device cannot resize an SRQ, or the limit is too high");
    } else {
      opened->limit = srq_attr->srq_limit;
    }
  }
  return call.error();
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  Call call("ibv_query_srq");
  if (const auto* opened = call.open<Srq>(srq)) {
    *srq_attr = {opened->receives->depth, opened->receives->max_sge, opened->limit};
  }
  return call.error();
}

int ibv_destroy_srq(ibv_srq* srq) { return destroy("ibv_destroy_srq", srq); }
