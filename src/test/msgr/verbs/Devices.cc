// The device list, contexts, queries and asynchronous events.
#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "test/msgr/verbs/Fabric.h"

namespace msgr::standin {

PortSpec* Device::port(uint32_t number) {
  return number >= 1 && number <= spec.ports.size() ? &spec.ports[number - 1] : nullptr;
}

const Gid* Device::gid(uint32_t port_number, uint32_t index) {
  const auto& gids = port(port_number)->gids;
  const auto found = std::ranges::find(gids, static_cast<int>(index), &Gid::index);
  return found == gids.end() ? nullptr : &*found;
}

ibv_gid parse_gid(const std::string& address) {
  ibv_gid gid{};
  const std::string text = address.find(':') == std::string::npos ? "::ffff:" + address : address;
  if (inet_pton(AF_INET6, text.c_str(), gid.raw) != 1) {
    throw std::invalid_argument("not an IP address: " + address);
  }
  return gid;
}

void install_devices(const std::vector<DeviceSpec>& specs) {
  fabric().devices.clear();
  for (const DeviceSpec& spec : specs) {
    auto device = std::make_shared<Device>();
    device->spec = spec;
    device->guid = 0x0200'0000'0000'0001 + fabric().devices.size();
    device->node_type = spec.transport == IBV_TRANSPORT_IB ? IBV_NODE_CA
                        : device->is_iwarp()               ? IBV_NODE_RNIC
                                                           : IBV_NODE_UNSPECIFIED;
    device->cm_context.device = device.get();
    device->transport_type = spec.transport;
    spec.name.copy(device->name, sizeof(device->name) - 1);
    spec.sysfs_path.copy(device->ibdev_path, sizeof(device->ibdev_path) - 1);
    fabric().devices.push_back(std::move(device));
  }
}

void need_devices() {
  if (fabric().devices.empty() && !fabric().devices_chosen) {
    const char* card = std::getenv("MSGR_TEST_CARD");
    install_devices({card != nullptr && *card != '\0' ? card_profile(card) : DeviceSpec{}});
  }
}

void raise_event(Context& context, ibv_event_type type, int port) {
  context.events.push({nullptr, {.element = {.port_num = port}, .event_type = type}});
}

void raise_event(Qp& qp, ibv_event_type type) {
  ibv_qp* handle = &qp;
  qp.owner->events.push({handle, {.element = {.qp = handle}, .event_type = type}});
}

namespace {

PortSpec* open_port(Call& call, ibv_context* handle, uint32_t number) {
  auto* context = call.open<Context>(handle);
  if (context == nullptr) {
    return nullptr;
  }
  PortSpec* port = context->card->port(number);
  return port != nullptr ? port : call.refuse(Breach::bad_argument, "no such port");
}

ibv_gid_entry gid_entry(const Device& card, const Gid& gid, uint32_t port) {
  return {parse_gid(gid.address), static_cast<uint32_t>(gid.index), port, gid.type,
          gid.type == IBV_GID_TYPE_IB && !card.is_iwarp() ? 0 : gid.ifindex};
}

int query_gid(Call& call, ibv_context* handle, uint32_t port_number, uint32_t index,
              ibv_gid_entry& entry) {
  if (const PortSpec* port = open_port(call, handle, port_number)) {
    if (index >= static_cast<uint32_t>(port->gid_table_length)) {
      call.fail(EINVAL);
    } else if (const Gid* gid = static_cast<Context*>(handle)->card->gid(port_number, index)) {
      entry = gid_entry(*static_cast<Context*>(handle)->card, *gid, port_number);
    } else {
      call.fail(ENODATA);
    }
  }
  return call.error();
}

// The kernel frees what a closing context still has.
void discard_children(const Context& context) {
  for (const auto kind :
       {&LiveObjects::windows, &LiveObjects::qps, &LiveObjects::srqs, &LiveObjects::cqs,
        &LiveObjects::channels, &LiveObjects::mrs, &LiveObjects::pds}) {
    std::vector<const void*> handles;
    for (const auto& [handle, object] : fabric().objects) {
      if (object->owner == &context && object->kind == kind) {
        handles.push_back(handle);
      }
    }
    std::ranges::for_each(handles, discard);
  }
}

const void* subject_of(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
      return event.element.cq;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return event.element.srq;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return event.element.qp;
    default:
      return nullptr;
  }
}

}  // namespace
}  // namespace msgr::standin

using namespace msgr::standin;

int ibv_fork_init() { return 0; }

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

ibv_device** ibv_get_device_list(int* num_devices) {
  const Call call("ibv_get_device_list");
  if (call.error() != 0) {
    return nullptr;
  }
  need_devices();
  auto present = fabric().devices;
  std::erase_if(present, [](const auto& device) { return !device->present; });
  auto** list = new ibv_device*[present.size() + 1]();
  std::ranges::transform(present, list, [](const auto& device) { return device.get(); });
  if (num_devices != nullptr) {
    *num_devices = static_cast<int>(present.size());
  }
  fabric().device_lists.emplace(list, std::move(present));
  return list;
}

void ibv_free_device_list(ibv_device** list) {
  Call call("ibv_free_device_list", Call::destroys);
  if (fabric().device_lists.erase(list) == 0) {
    call.refuse(Breach::bad_handle, "not a live device list");
    return;
  }
  delete[] list;
}

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

__be64 ibv_get_device_guid(ibv_device* device) {
  return htobe64(static_cast<Device*>(device)->guid);
}

ibv_context* ibv_open_device(ibv_device* device) {
  Call call("ibv_open_device");
  if (call.error() != 0) {
    return nullptr;
  }
  std::shared_ptr<Device> card;
  for (const auto& [list, devices] : fabric().device_lists) {
    for (const auto& listed : devices) {
      card = listed.get() == device ? listed : card;
    }
  }
  if (!card) {
    return call.refuse(Breach::bad_handle, "the device's list has been freed");
  }
  if (!card->present) {
    return call.fail(ENODEV);
  }
  // With abi_compat null, the inline verbs take the paths for a provider without extensions.
  auto context = std::make_unique<Context>();
  context->card = card;
  context->device = device;
  context->cmd_fd = -1;
  context->async_fd = context->events.descriptor();
  context->num_comp_vectors = card->spec.completion_vectors;
  context->ops.poll_cq = poll_completions;
  context->ops.req_notify_cq = arm_completions;
  context->ops.post_send = post_sends;
  context->ops.post_recv = post_receives;
  context->ops.post_srq_recv = post_shared_receives;
  if (card->spec.has_windows) {
    context->ops.alloc_mw = alloc_window;
    context->ops.dealloc_mw = dealloc_window;
  }
  if (context->async_fd < 0) {
    return call.fail(EMFILE);
  }
  Context* owner = context.get();
  return adopt<ibv_context>(std::move(context), owner, &LiveObjects::contexts, {});
}

int ibv_close_device(ibv_context* context) {
  Call call("ibv_close_device", Call::reads_queue);
  const auto* closing = call.open<Context>(context);
  if (closing == nullptr) {
    return -1;
  }
  if (closing->children > 0) {
    if (!closing->dead) {
      violate(Breach::live_children, "ibv_close_device: the context still has objects");
    }
    discard_children(*closing);
  }
  discard(context);
  return 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  Call call("ibv_query_device");
  if (const auto* opened = call.open<Context>(context)) {
    const DeviceSpec& spec = opened->card->spec;
    ibv_device_attr& attr = *device_attr = {};
    attr.node_guid = attr.sys_image_guid = htobe64(opened->card->guid);
    attr.vendor_id = spec.vendor_id;
    attr.max_mr_size = UINT64_MAX;
    attr.page_size_cap = 4096;
    attr.device_cap_flags = opened->card->is_iwarp() ? 0 : IBV_DEVICE_RC_RNR_NAK_GEN;
    attr.max_qp = attr.max_cq = attr.max_pd = spec.max_qp;
    attr.max_qp_wr = spec.max_qp_wr;
    // The kernel reports the lesser of the two limits.
    attr.max_sge = std::min(spec.max_sge, spec.max_receive_sge.value_or(spec.max_sge));
    attr.max_sge_rd = spec.max_read_sge;
    attr.max_cqe = spec.max_cqe;
    attr.max_mr = 1 << 20;
    attr.max_qp_rd_atom = spec.max_rd_atomic;
    attr.max_qp_init_rd_atom = spec.max_initiated_reads.value_or(spec.max_rd_atomic);
    attr.max_res_rd_atom = spec.max_rd_atomic * spec.max_qp;
    attr.max_pkeys = 16;
    attr.phys_port_cnt = spec.ports.size();
    if (spec.window_claims) {
      attr.device_cap_flags |= spec.window_claims->flags | IBV_DEVICE_MEM_MGT_EXTENSIONS;
      attr.max_mw = spec.window_claims->max_mw;
    } else if (spec.has_windows) {
      attr.device_cap_flags |=
          IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
      attr.max_mw = 1 << 20;
    }
    if (spec.has_srq) {
      attr.max_srq = 1024;
      attr.max_srq_wr = spec.max_srq_wr;
      attr.max_srq_sge = spec.max_receive_sge.value_or(spec.max_sge);
    }
  }
  return call.error();
}

// The parentheses keep the header's macro of the same name away.
int(ibv_query_port)(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  Call call("ibv_query_port");
  if (const PortSpec* port = open_port(call, context, port_num)) {
    auto& attr = *reinterpret_cast<ibv_port_attr*>(port_attr);
    attr.state = port->state;
    attr.phys_state = port->state == IBV_PORT_DOWN ? 3 : 5;
    attr.max_mtu = IBV_MTU_4096;
    attr.active_mtu = port->mtu;
    attr.gid_tbl_len = port->gid_table_length;
    attr.pkey_tbl_len = port->pkeys.size();
    attr.max_msg_sz = static_cast<Context*>(context)->card->spec.max_message_bytes;
    attr.lid = port->lid;
    attr.active_width = 2;
    attr.active_speed = 32;
    attr.link_layer = port->link_layer;
    attr.flags = port->link_layer == IBV_LINK_LAYER_ETHERNET ? IBV_QPF_GRH_REQUIRED : 0;
  }
  return call.error();
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
  Call call("ibv_query_gid");
  ibv_gid_entry entry{};
  const int error = query_gid(call, context, port_num, index, entry);
  *gid = entry.gid;
  return error == 0 || error == ENODATA ? 0 : -1;
}

// NOLINTBEGIN(bugprone-reserved-identifier): libibverbs chose these two names.
int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index,
                      ibv_gid_entry* entry, uint32_t /*flags*/, size_t /*entry_size*/) {
  Call call("ibv_query_gid_ex");
  return query_gid(call, context, port_num, gid_index, *entry);
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                             uint32_t /*flags*/, size_t /*entry_size*/) {
  Call call("ibv_query_gid_table");
  const auto* opened = call.open<Context>(context);
  if (opened == nullptr) {
    return -call.error();
  }
  size_t count = 0;
  for (uint32_t port = 1; opened->card->port(port) != nullptr; ++port) {
    for (const Gid& gid : opened->card->port(port)->gids) {
      if (count == max_entries) {
        return -EINVAL;
      }
      entries[count++] = gid_entry(*opened->card, gid, port);
    }
  }
  return static_cast<ssize_t>(count);
}
// NOLINTEND(bugprone-reserved-identifier)

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  Call call("ibv_query_pkey");
  const PortSpec* port = open_port(call, context, port_num);
  if (port == nullptr || index < 0 || index >= std::ssize(port->pkeys)) {
    return -1;
  }
  *pkey = htobe16(port->pkeys[index]);
  return 0;
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port_num, __be16 pkey) {
  Call call("ibv_get_pkey_index");
  const PortSpec* port = open_port(call, context, port_num);
  if (port == nullptr) {
    return -1;
  }
  const auto found = std::ranges::find(port->pkeys, be16toh(pkey));
  return found == port->pkeys.end() ? -1 : static_cast<int>(found - port->pkeys.begin());
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  Call call("ibv_get_async_event", Call::reads_queue);
  auto* opened = call.open<Context>(context);
  const auto next = opened != nullptr ? opened->events.pop(call.lock) : std::nullopt;
  if (!next) {
    return -1;
  }
  if (next->about != nullptr) {
    Object& subject = *fabric().objects.at(next->about);
    ++subject.unacknowledged_events;
    subject.event_reader = std::this_thread::get_id();
  }
  *event = next->details;
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  Call call("ibv_ack_async_event", Call::reads_queue);
  const void* subject = subject_of(*event);
  if (subject == nullptr || !call.admit(subject)) {
    return;
  }
  if (--fabric().objects.at(subject)->unacknowledged_events < 0) {
    call.refuse(Breach::bad_argument, "acknowledged twice");
  }
  fabric().event_acknowledged.notify_all();
  if (event->event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
    auto& qp = *static_cast<Qp*>(event->element.qp);
    qp.flush_awaits_ack = false;
    flush_sends(qp);
  }
}
