// The names of libibverbs' enumerators.
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <span>

namespace {

const char* name_from(std::span<const char* const> names, int value) {
  return static_cast<size_t>(value) < names.size() ? names[value] : "unknown";
}

}  // namespace

const char* ibv_wc_status_str(ibv_wc_status status) {
  static constexpr const char* kNames[] = {"success",
                                           "local length error",
                                           "local QP operation error",
                                           "local EE context operation error",
                                           "local protection error",
                                           "work request flushed",
                                           "memory window bind error",
                                           "bad response error",
                                           "local access error",
                                           "remote invalid request error",
                                           "remote access error",
                                           "remote operation error",
                                           "transport retry counter exceeded",
                                           "RNR retry counter exceeded",
                                           "local RDD violation error",
                                           "remote invalid RD request",
                                           "aborted error",
                                           "invalid EE context number",
                                           "invalid EE context state",
                                           "fatal error",
                                           "response timeout error",
                                           "general error"};
  return name_from(kNames, status);
}

const char* ibv_event_type_str(ibv_event_type event) {
  static constexpr const char* kNames[] = {"CQ error",
                                           "QP fatal error",
                                           "QP request error",
                                           "QP access error",
                                           "communication established",
                                           "send queue drained",
                                           "path migrated",
                                           "path migration error",
                                           "device fatal error",
                                           "port active",
                                           "port error",
                                           "LID change",
                                           "P_Key change",
                                           "SM change",
                                           "SRQ error",
                                           "SRQ limit reached",
                                           "last WQE reached",
                                           "client reregistration",
                                           "GID table change"};
  return name_from(kNames, event);
}

const char* ibv_port_state_str(ibv_port_state port_state) {
  static constexpr const char* kNames[] = {"no state change", "down",   "init",
                                           "armed",           "active", "active defer"};
  return name_from(kNames, port_state);
}

const char* ibv_node_type_str(ibv_node_type node_type) {
  static constexpr const char* kNames[] = {"unknown", "channel adapter", "switch", "router",
                                           "iWARP NIC"};
  return name_from(kNames, node_type);
}

const char* rdma_event_str(rdma_cm_event_type event) {
  static constexpr const char* kNames[] = {
      "RDMA_CM_EVENT_ADDR_RESOLVED",   "RDMA_CM_EVENT_ADDR_ERROR",
      "RDMA_CM_EVENT_ROUTE_RESOLVED",  "RDMA_CM_EVENT_ROUTE_ERROR",
      "RDMA_CM_EVENT_CONNECT_REQUEST", "RDMA_CM_EVENT_CONNECT_RESPONSE",
      "RDMA_CM_EVENT_CONNECT_ERROR",   "RDMA_CM_EVENT_UNREACHABLE",
      "RDMA_CM_EVENT_REJECTED",        "RDMA_CM_EVENT_ESTABLISHED",
      "RDMA_CM_EVENT_DISCONNECTED",    "RDMA_CM_EVENT_DEVICE_REMOVAL",
      "RDMA_CM_EVENT_MULTICAST_JOIN",  "RDMA_CM_EVENT_MULTICAST_ERROR",
      "RDMA_CM_EVENT_ADDR_CHANGE",     "RDMA_CM_EVENT_TIMEWAIT_EXIT"};
  return name_from(kNames, event);
}
