// librdmacm on a machine without a device. Connecting through it is tested on real verbs.
#include <rdma/rdma_cma.h>

#include <cerrno>

namespace {

int no_cm_device() {
  errno = ENODEV;
  return -1;
}

}  // namespace

rdma_event_channel* rdma_create_event_channel() {
  no_cm_device();
  return nullptr;
}

ibv_context** rdma_get_devices(int*) {
  no_cm_device();
  return nullptr;
}

void rdma_destroy_event_channel(rdma_event_channel*) {}
void rdma_destroy_qp(rdma_cm_id*) {}
void rdma_free_devices(ibv_context**) {}
__be16 rdma_get_src_port(rdma_cm_id*) { return 0; }
__be16 rdma_get_dst_port(rdma_cm_id*) { return 0; }
const char* rdma_event_str(rdma_cm_event_type) { return "rdma_cm event"; }

int rdma_create_id(rdma_event_channel*, rdma_cm_id**, void*, rdma_port_space) {
  return no_cm_device();
}
int rdma_destroy_id(rdma_cm_id*) { return no_cm_device(); }
int rdma_migrate_id(rdma_cm_id*, rdma_event_channel*) { return no_cm_device(); }
int rdma_set_option(rdma_cm_id*, int, int, void*, size_t) { return no_cm_device(); }
int rdma_bind_addr(rdma_cm_id*, sockaddr*) { return no_cm_device(); }
int rdma_resolve_addr(rdma_cm_id*, sockaddr*, sockaddr*, int) { return no_cm_device(); }
int rdma_resolve_route(rdma_cm_id*, int) { return no_cm_device(); }
int rdma_create_qp(rdma_cm_id*, ibv_pd*, ibv_qp_init_attr*) { return no_cm_device(); }
int rdma_init_qp_attr(rdma_cm_id*, ibv_qp_attr*, int*) { return no_cm_device(); }
int rdma_listen(rdma_cm_id*, int) { return no_cm_device(); }
int rdma_connect(rdma_cm_id*, rdma_conn_param*) { return no_cm_device(); }
int rdma_accept(rdma_cm_id*, rdma_conn_param*) { return no_cm_device(); }
int rdma_reject(rdma_cm_id*, const void*, uint8_t) { return no_cm_device(); }
int rdma_establish(rdma_cm_id*) { return no_cm_device(); }
int rdma_notify(rdma_cm_id*, ibv_event_type) { return no_cm_device(); }
int rdma_disconnect(rdma_cm_id*) { return no_cm_device(); }
int rdma_get_cm_event(rdma_event_channel*, rdma_cm_event**) { return no_cm_device(); }
int rdma_ack_cm_event(rdma_cm_event*) { return no_cm_device(); }
