// The life of librdmacm's channels, ids and events.
#include <algorithm>
#include <utility>

#include "test/msgr/verbs/CmFabric.h"

namespace msgr::standin {
namespace {

using IdState = CmId::State;

void forget_events_of(const CmId& id) {
  std::erase_if(cm_fabric().events, [&](const auto& entry) {
    CmEvent& event = *entry.second;
    if (event.id != &id || event.fetched) {
      return false;
    }
    static_cast<CmChannel*>(id.channel)->events.forget(&event);
    return true;
  });
}

// The user has not heard of a request whose event is still in the channel.
bool is_unannounced(const CmId& request) {
  return std::ranges::any_of(cm_fabric().events, [&](const auto& entry) {
    const CmEvent& event = *entry.second;
    return event.id == &request && event.listen_id != nullptr && !event.fetched;
  });
}

void close_listener(const CmId& listener) {
  std::vector<CmId*> requests;
  for (const auto& [handle, id] : cm_fabric().ids) {
    if (id->listener == &listener) {
      id->listener = nullptr;
      requests.push_back(id.get());
    }
  }
  for (CmId* request : requests) {
    if (is_unannounced(*request)) {
      discard_cm_id(*request);
    } else if (request->state == IdState::requested &&
               request->place.card->spec.listener_owns_requests) {
      hang_up(*request);
    }
  }
}

void note_peer_gone(CmId& id) {
  constexpr int kRejectedByConsumer = 28;
  const IdState was = std::exchange(id.state, IdState::closed);
  if (was == IdState::connected) {
    raise_cm_event(id, RDMA_CM_EVENT_DISCONNECTED);
  } else if (!id.is_iwarp()) {
    raise_cm_event(id, RDMA_CM_EVENT_REJECTED, kRejectedByConsumer);
  } else if (was == IdState::connecting) {
    raise_cm_event(id, RDMA_CM_EVENT_REJECTED, -ECONNRESET);
  }
}

CmId* id_of(const Qp& qp) {
  for (const auto& [handle, id] : cm_fabric().ids) {
    if (id->qp_serial == qp.serial) {
      return id.get();
    }
  }
  return nullptr;
}

}  // namespace

CmFabric& cm_fabric() {
  static auto* const instance = new CmFabric;  // Never destroyed, like fabric().
  return *instance;
}

CmId& make_cm_id(rdma_event_channel* channel, void* context) {
  auto made = std::make_unique<CmId>();
  CmId& id = *made;
  id.channel = channel;
  id.context = context;
  id.ps = RDMA_PS_TCP;
  id.qp_type = IBV_QPT_RC;
  id.first_packet = (++cm_fabric().ids_made * 7919) & 0xffffff;
  ++static_cast<CmChannel*>(channel)->ids;
  ++fabric().counters.live.cm_ids;
  cm_fabric().ids.emplace(&id, std::move(made));
  return id;
}

void discard_cm_id(CmId& id) {
  if (id.backlog > 0) {
    close_listener(id);
  }
  hang_up(id);
  forget_events_of(id);
  --static_cast<CmChannel*>(id.channel)->ids;
  --fabric().counters.live.cm_ids;
  cm_fabric().ids.erase(&id);
}

void place_cm_id(CmId& id, const CmPlace& place) {
  id.place = place;
  id.verbs = &place.card->cm_context;
  id.port_num = place.port;
}

CmEvent& raise_cm_event(CmId& id, rdma_cm_event_type type, int status) {
  auto made = std::make_unique<CmEvent>();
  CmEvent& event = *made;
  event.id = &id;
  event.event = type;
  event.status = status;
  cm_fabric().events.emplace(&event, std::move(made));
  static_cast<CmChannel*>(id.channel)->events.push({&event, {}});
  return event;
}

int raise_on_cm_ids(const Device& card, rdma_cm_event_type type) {
  std::vector<CmId*> told;
  for (const auto& [handle, id] : cm_fabric().ids) {
    if (id->place.card.get() == &card && id->state != IdState::removed) {
      raise_cm_event(*id, type);
      told.push_back(id.get());
    }
  }
  if (type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
    for (CmId* id : told) {
      id->state = IdState::removed;
    }
    for (CmId* id : told) {
      hang_up(*id);
    }
  }
  return static_cast<int>(told.size());
}

bool reaches(const CmPlace& from, const CmPlace& to) {
  return !fabric().behaviour.blocked && from.card->present && to.card->present &&
         from.card->spec.transport == to.card->spec.transport &&
         from.port_spec().state == IBV_PORT_ACTIVE && to.port_spec().state == IBV_PORT_ACTIVE;
}

void hang_up(CmId& id) {
  if (id.state != IdState::removed) {
    id.state = IdState::closed;
  }
  if (Qp* qp = qp_of(id); qp != nullptr && qp->stream.peer_serial != 0) {
    fail_qp(*qp);
  }
  CmId* peer = std::exchange(id.peer, nullptr);
  if (peer == nullptr) {
    return;
  }
  peer->peer = nullptr;
  if (peer->state != IdState::removed && reaches(id.place, peer->place)) {
    if (Qp* qp = qp_of(*peer); qp != nullptr && qp->stream.peer_serial != 0) {
      fail_qp(*qp);
    }
    note_peer_gone(*peer);
  }
}

Qp* qp_of(const CmId& id) {
  const auto found = fabric().qps.find(id.qp_serial);
  return found == fabric().qps.end() ? nullptr : found->second;
}

bool has_cm_id(const Qp& qp) { return id_of(qp) != nullptr; }

void disconnect_cm_id(uint64_t qp_serial) {
  for (const auto& [handle, id] : cm_fabric().ids) {
    if (id->qp_serial == qp_serial && id->state == IdState::connected) {
      hang_up(*id);
      raise_cm_event(*id, RDMA_CM_EVENT_DISCONNECTED);
    }
  }
}

}  // namespace msgr::standin

using namespace msgr::standin;

rdma_event_channel* rdma_create_event_channel() {
  Call call("rdma_create_event_channel");
  if (call.error() != 0) {
    return nullptr;
  }
  if (fabric().behaviour.lacks_connection_manager) {
    return call.fail(ENODEV);
  }
  auto channel = std::make_unique<CmChannel>();
  channel->fd = channel->events.descriptor();
  if (channel->fd < 0) {
    return call.fail(EMFILE);
  }
  ++fabric().counters.live.cm_channels;
  rdma_event_channel* handle = channel.get();
  cm_fabric().channels.emplace(handle, std::move(channel));
  return handle;
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  Call call("rdma_destroy_event_channel", Call::destroys);
  if (!cm_fabric().channels.contains(channel)) {
    call.refuse(Breach::bad_handle, "the channel is null or has been destroyed");
  } else if (static_cast<CmChannel*>(channel)->ids > 0) {
    call.refuse(Breach::live_children, "the channel still has ids");
  } else {
    --fabric().counters.live.cm_channels;
    cm_fabric().channels.erase(channel);
  }
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  Call call("rdma_create_id");
  if (!cm_fabric().channels.contains(channel) || ps != RDMA_PS_TCP) {
    call.refuse(Breach::bad_argument, "the stand-in needs a live channel and RDMA_PS_TCP");
  } else if (call.error() == 0) {
    *id = &make_cm_id(channel, context);
  }
  return call.minus_one_if_failed();
}

int rdma_destroy_id(rdma_cm_id* id) {
  Call call("rdma_destroy_id", Call::destroys);
  const auto is_unacknowledged = [id](const auto& entry) {
    return entry.second->fetched && entry.second->charged_to() == id;
  };
  if (!cm_fabric().ids.contains(id)) {
    call.refuse(Breach::bad_handle, "the id is null or has been destroyed");
  } else if (std::ranges::any_of(cm_fabric().events, is_unacknowledged)) {
    call.refuse(Breach::unacknowledged_events, "would wait for ever for events to be acknowledged");
  } else if (call.error() == 0) {
    auto& going = *static_cast<CmId*>(id);
    if (going.is_iwarp() && going.state == CmId::State::request_waiting &&
        fabric().behaviour.hold_connection_requests) {
      violate(Breach::wrong_state, "rdma_destroy_id: would wait for the answer to rdma_connect");
    }
    discard_cm_id(going);
    run_stalled();
  }
  return call.minus_one_if_failed();
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  Call call("rdma_get_cm_event", Call::reads_queue);
  if (!cm_fabric().channels.contains(channel)) {
    call.refuse(Breach::bad_handle, "the channel is null or has been destroyed");
  }
  const auto next =
      call.error() == 0 ? static_cast<CmChannel*>(channel)->events.pop(call.lock) : std::nullopt;
  if (!next) {
    return -1;
  }
  auto* fetched = static_cast<CmEvent*>(next->about);
  fetched->fetched = true;
  *event = fetched;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  Call call("rdma_ack_cm_event", Call::reads_queue);
  if (cm_fabric().events.erase(event) == 0) {
    call.refuse(Breach::bad_handle, "acknowledged twice");
  }
  return call.minus_one_if_failed();
}
