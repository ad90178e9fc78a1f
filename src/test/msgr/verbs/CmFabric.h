// The objects of the stand-in's librdmacm, under the fabric's lock.
#pragma once

#include <rdma/rdma_cma.h>

#include "test/msgr/verbs/Fabric.h"

namespace msgr::standin {

struct CmId;

struct CmChannel : rdma_event_channel {
  EventQueue events;  // Each is about a CmEvent.
  int ids = 0;
};

// What one end gave to rdma_connect or rdma_accept.
struct CmOffer {
  rdma_conn_param numbers{};  // Its private_data dangles.
  std::string private_data;
};

struct CmEvent : rdma_cm_event {
  std::string private_data;
  bool fetched = false;

  // Whose destruction waits for the acknowledgement.
  const rdma_cm_id* charged_to() const { return listen_id != nullptr ? listen_id : id; }
};

// Where an IP address lies on the fabric.
struct CmPlace {
  std::shared_ptr<Device> card;
  uint8_t port = 0;
  uint8_t gid_index = 0;
  ibv_gid gid{};

  const PortSpec& port_spec() const { return *card->port(port); }
};

struct CmId : rdma_cm_id {
  enum class State {
    idle,
    bound,
    listening,
    address_resolved,
    route_resolved,
    request_waiting,  // The fabric holds its request back.
    connecting,
    requested,  // A listener has made it, and it is not yet accepted.
    accepted,   // Waits for the dialler's rdma_establish. Never on iWARP.
    answered,   // The dialler of an `accepted` id.
    connected,
    closed,
    removed,  // Its device has gone.
  };

  State state = State::idle;
  CmPlace place;  // Has no card while it is unbound, or bound to the wildcard.
  int backlog = 0;
  uint8_t traffic_class = 0;
  uint8_t ack_timeout = 19;
  uint32_t first_packet = 0;
  CmOffer offer;

  CmId* listener = nullptr;
  CmId* peer = nullptr;
  // These outlast `peer`.
  CmPlace peer_place;
  CmOffer peer_offer;
  uint32_t peer_first_packet = 0;

  uint64_t qp_serial = 0;  // Only on iWARP does an id know its QP.

  bool is_iwarp() const { return place.card && place.card->is_iwarp(); }
};

struct CmFabric {
  std::map<const rdma_event_channel*, std::unique_ptr<CmChannel>> channels;
  std::map<const rdma_cm_id*, std::unique_ptr<CmId>> ids;
  std::map<const rdma_cm_event*, std::unique_ptr<CmEvent>> events;
  uint32_t ids_made = 0;
};

CmFabric& cm_fabric();

CmId& make_cm_id(rdma_event_channel* channel, void* context);
// Hangs up, and frees the id with its events.
void discard_cm_id(CmId& id);
void place_cm_id(CmId& id, const CmPlace& place);
CmEvent& raise_cm_event(CmId& id, rdma_cm_event_type type, int status = 0);
bool reaches(const CmPlace& from, const CmPlace& to);
// Ends the id's connection, or its attempt at one. The peer is told if the path allows.
void hang_up(CmId& id);
Qp* qp_of(const CmId& id);

}  // namespace msgr::standin
