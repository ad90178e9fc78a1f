// The controls that StandIn.h declares.
#include <algorithm>
#include <stdexcept>
#include <utility>

#include "test/msgr/verbs/Fabric.h"

namespace msgr::standin {
namespace {

Device& device_named(const std::string& name) {
  need_devices();
  for (const auto& device : fabric().devices) {
    if (device->spec.name == name) {
      fabric().devices_chosen = true;
      return *device;
    }
  }
  throw std::invalid_argument("the verbs stand-in has no device " + name);
}

std::vector<Context*> contexts_of(const Device& device) {
  std::vector<Context*> contexts;
  for (const auto& [handle, object] : fabric().objects) {
    if (Context* context = object->owner;
        context == object.get() && context->card.get() == &device && !context->dead) {
      contexts.push_back(context);
    }
  }
  return contexts;
}

void announce(const Device& device, ibv_event_type type, int port) {
  for (Context* context : contexts_of(device)) {
    raise_event(*context, type, port);
  }
  run_stalled();
}

template <class Key, class Value>
std::vector<Value> values_of(const std::map<Key, Value>& map) {
  std::vector<Value> values;
  values.reserve(map.size());
  for (const auto& [key, value] : map) {
    values.push_back(value);
  }
  return values;
}

}  // namespace

void set_devices(const std::vector<DeviceSpec>& devices) {
  const std::lock_guard lock(fabric().mutex);
  install_devices(devices);
  fabric().devices_chosen = true;
}

void set_port_active(const std::string& device, int port, bool active) {
  const std::lock_guard lock(fabric().mutex);
  Device& card = device_named(device);
  card.spec.ports.at(port - 1).state = active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
  announce(card, active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, port);
}

void set_gids(const std::string& device, int port, const std::vector<Gid>& gids) {
  const std::lock_guard lock(fabric().mutex);
  Device& card = device_named(device);
  card.spec.ports.at(port - 1).gids = gids;
  card.gids_changed = true;
  announce(card, IBV_EVENT_GID_CHANGE, port);
}

void kill_device(const std::string& device, Destroys destroys) {
  const std::lock_guard lock(fabric().mutex);
  Device& card = device_named(device);
  card.present = false;
  for (Context* context : contexts_of(card)) {
    raise_event(*context, IBV_EVENT_DEVICE_FATAL, 0);
    context->dead = true;
    context->destroys = destroys;
  }
  raise_on_cm_ids(card, RDMA_CM_EVENT_DEVICE_REMOVAL);
  for (const auto& [number, qp] : card.qps) {
    fail_qp(*qp);
  }
  run_stalled();
}

void revive_device(const std::string& device) {
  const std::lock_guard lock(fabric().mutex);
  device_named(device).present = true;
}

int raise_cm_event(const std::string& device, rdma_cm_event_type type) {
  const std::lock_guard lock(fabric().mutex);
  const int ids = raise_on_cm_ids(device_named(device), type);
  run_stalled();
  return ids;
}

void set_behaviour(const Behaviour& behaviour) {
  Fabric& all = fabric();
  const std::lock_guard lock(all.mutex);
  all.behaviour = behaviour;
  all.deliveries_allowed = 0;
  if (behaviour.last_wqe != LastWqe::late) {
    for (const uint64_t serial : std::exchange(all.withheld_last_wqe, {})) {
      if (const auto found = all.qps.find(serial); found != all.qps.end()) {
        raise_event(*found->second, IBV_EVENT_QP_LAST_WQE_REACHED);
      }
    }
  }
  send_waiting_requests();
  run_stalled();
}

void deliver(int work_requests) {
  const std::lock_guard lock(fabric().mutex);
  fabric().deliveries_allowed += work_requests;
  run_stalled();
}

void before_arming(std::function<void(ibv_cq*)> hook) {
  const std::lock_guard lock(fabric().mutex);
  fabric().before_arming = std::move(hook);
}

void hold_calls(const std::string& verb) {
  const std::lock_guard lock(fabric().mutex);
  fabric().held_verbs.insert(verb);
}

void release_calls() {
  std::unique_lock lock(fabric().mutex);
  fabric().held_verbs.clear();
  fabric().verbs_released.notify_all();
  fabric().verbs_released.wait(lock, [] { return fabric().held_calls == 0; });
}

int held_calls() {
  const std::lock_guard lock(fabric().mutex);
  return fabric().held_calls;
}

void fail_call(const CallFailure& failure) {
  const std::lock_guard lock(fabric().mutex);
  fabric().call_failure = failure;
  fabric().failed_call.clear();
}

std::string failed_call() {
  const std::lock_guard lock(fabric().mutex);
  return fabric().failed_call;
}

void fail_work(Work work, ibv_wc_status status, int nth) {
  const std::lock_guard lock(fabric().mutex);
  fabric().work_failure = WorkFailure{work, status, nth};
}

void spare_existing_queue_pairs() {
  const std::lock_guard lock(fabric().mutex);
  for (const auto& [serial, qp] : fabric().qps) {
    qp->spared = true;
  }
}

void fail_all_queue_pairs() {
  const std::lock_guard lock(fabric().mutex);
  for (const auto& [serial, qp] : fabric().qps) {
    if (qp->attr.qp_state == IBV_QPS_RTS) {
      raise_event(*qp, IBV_EVENT_QP_FATAL);
      fail_qp(*qp);
    }
  }
  run_stalled();
}

Counters counters() {
  Fabric& all = fabric();
  const std::lock_guard lock(all.mutex);
  Counters now = all.counters;
  now.live.device_lists = std::ssize(all.device_lists);
  for (const Srq* srq : all.srqs) {
    now.srq_posted += srq->receives->posted.size();
  }
  for (const uint64_t serial : all.stalled) {
    const Qp& qp = *all.qps.at(serial);
    now.waiting_work += qp.posted() - qp.executed + qp.stream.unsent.size();
  }
  return now;
}

std::vector<QpInfo> queue_pairs() {
  const std::lock_guard lock(fabric().mutex);
  std::vector<QpInfo> list;
  list.reserve(fabric().qps.size());
  for (const auto& [serial, qp] : fabric().qps) {
    list.push_back({qp->owner->card->spec.name, qp->qp_num, qp->srq != nullptr, qp->attr});
  }
  return list;
}

std::vector<CqInfo> completion_queues() {
  const std::lock_guard lock(fabric().mutex);
  std::map<uint64_t, CqInfo> by_age;
  for (const auto& [handle, object] : fabric().objects) {
    if (const auto* cq = dynamic_cast<const Cq*>(object.get())) {
      by_age[cq->serial] = {cq->cqe, cq->completion_vector};
    }
  }
  return values_of(by_age);
}

std::vector<RegionInfo> regions() {
  const std::lock_guard lock(fabric().mutex);
  std::map<uint32_t, RegionInfo> by_age;
  for (const auto& [key, region] : fabric().regions) {
    by_age[key] = {region->addr, region->length, region->access};
  }
  return values_of(by_age);
}

std::vector<SlowCalls> slow_calls() {
  const std::lock_guard lock(fabric().mutex);
  return fabric().slow_calls;
}

uint64_t slow_call_count(std::string_view verb) {
  uint64_t count = 0;
  for (const SlowCalls& calls : slow_calls()) {
    count += calls.verb == verb ? calls.count : 0;
  }
  return count;
}

void forget_slow_calls() {
  const std::lock_guard lock(fabric().mutex);
  fabric().slow_calls.clear();
}

std::vector<Violation> take_violations() {
  const std::lock_guard lock(fabric().mutex);
  return std::exchange(fabric().violations, {});
}

uint64_t take_rnr_events() {
  const std::lock_guard lock(fabric().mutex);
  return std::exchange(fabric().counters.rnr_events, 0);
}

void reset() {
  set_behaviour({});
  before_arming(nullptr);
  release_calls();
  forget_slow_calls();
  fail_call({.times = 0});

  Fabric& all = fabric();
  const std::lock_guard lock(all.mutex);
  all.work_failure.reset();
  all.violations.clear();
  if (std::exchange(all.devices_chosen, false)) {
    all.devices.clear();
  }
  all.counters = {.live = all.counters.live,
                  .pinned_bytes = all.counters.pinned_bytes,
                  .queue_bytes = all.counters.queue_bytes,
                  .bound_windows = all.counters.bound_windows,
                  .peak_pinned_bytes = all.counters.pinned_bytes};
}

}  // namespace msgr::standin
