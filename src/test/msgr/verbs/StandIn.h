// Controls the verbs stand-in: a test-only library, linked in place of libibverbs and librdmacm,
// whose devices share one fabric inside the process. It is stricter than any card, and fails or
// delays anything on demand.
//
// Unless told otherwise it has one RoCE v2 device, "standin0", that holds 127.0.0.1 and ::1, and
// carries out work requests as they are posted. It has no thread and no clock. Like a card, it
// scribbles on posted receive buffers and on the undefined fields of failed completions.
//
// Every function here may be called from any thread.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

namespace msgr::standin {

// Devices

struct Gid {
  int index = 0;          // Indexes that no Gid names are holes.
  std::string address{};  // IPv4 or IPv6 text.
  ibv_gid_type type = IBV_GID_TYPE_ROCE_V2;
  uint32_t ifindex = 1;  // The loopback link.
  bool routable = true;  // Whether a QP can be pointed at it.
};

struct PortSpec {
  std::vector<Gid> gids = {{0, "fe80::1"}, {1, "127.0.0.1"}, {2, "::1"}};
  uint8_t link_layer = IBV_LINK_LAYER_ETHERNET;
  ibv_port_state state = IBV_PORT_ACTIVE;
  ibv_mtu mtu = IBV_MTU_4096;
  uint16_t lid = 0;
  std::vector<uint16_t> pkeys = {0xffff};
  int gid_table_length = 16;
};

struct DeviceSpec {
  std::string name = "standin0";
  std::vector<PortSpec> ports = {PortSpec{}};
  ibv_transport_type transport = IBV_TRANSPORT_IB;
  std::string sysfs_path{};  // Becomes ibv_device::ibdev_path.
  bool has_srq = true;
  bool has_windows = true;
  uint32_t max_inline_bytes = 220;
  int max_sge = 16;
  int max_read_sge = 4;
  int max_qp = 65536;
  int max_qp_wr = 16384;
  int max_srq_wr = 32767;
  int max_cqe = (1 << 22) - 1;
  int max_rd_atomic = 16;
  uint32_t max_message_bytes = 1U << 30;
};

// Replaces the device list. Call it while no device is open.
void set_devices(const std::vector<DeviceSpec>& devices);

// Each of these raises the matching asynchronous event. Ports count from 1.
void set_port_active(const std::string& device, int port, bool active);
void set_gids(const std::string& device, int port, const std::vector<Gid>& gids);

// A fatal event: the device leaves the list, its QPs fail, and calls on its open contexts return
// EIO for good. Closing such a context works, and frees whatever could not be destroyed.
enum class Destroys { succeed, fail };
void kill_device(const std::string& device, Destroys destroys);
void revive_device(const std::string& device);

// Timing and quirks

enum class LastWqe {
  prompt,  // Raised with the flushed completions.
  early,   // The send queue is flushed only once the event has been acknowledged.
  late,    // Withheld until this setting changes.
  never,
};

struct Behaviour {
  bool hold_delivery = false;          // Work requests wait in their send queues.
  bool hold_send_completions = false;  // They reach the peer, but the sender is not told.
  bool blocked = false;                // No QP reaches another, though the ports stay active.
  // A request that cannot reach its peer waits, instead of exhausting its retries at once.
  bool retry_for_ever = false;
  bool drop_empty_sends = false;      // They complete, but never arrive.
  bool reuse_qp_numbers = false;      // A new QP takes the lowest free number.
  bool reuse_window_indexes = false;  // And so does a new window.
  bool purge_on_destroy = false;  // Destroying a QP removes its unpolled completions, as mlx5 does.
  LastWqe last_wqe = LastWqe::prompt;
  // Bounds Counters::pinned_bytes + queue_bytes; what would pass it fails with ENOMEM.
  uint64_t locked_memory_limit_bytes = std::numeric_limits<uint64_t>::max();
};

// Whatever the new behaviour no longer holds back happens before this returns.
void set_behaviour(const Behaviour& behaviour);

// Lets this many more work requests past hold_delivery.
void deliver(int work_requests);

// The hook runs at the start of each ibv_req_notify_cq, on the caller's thread and with no lock
// held: a completion that it causes lands between the last empty poll and arming.
void before_arming(std::function<void(ibv_cq*)> hook);

// Failures

struct CallFailure {
  // For example "ibv_create_qp". Empty means any verb but those that destroy, poll or get events.
  std::string verb{};
  int nth = 1;  // Counted from now.
  int times = 1;
  int error = ENOMEM;
};
// Replaces the previous request; `times = 0` just cancels that.
void fail_call(const CallFailure& failure);
// The verb that the latest fail_call() has hit; empty if none yet.
std::string failed_call();

enum class Work { send, write, read, bind, invalidate, receive };
// The nth such work request from now has no effect, completes with `status` and fails its QP.
void fail_work(Work work, ibv_wc_status status, int nth = 1);
// From now on fail_work() passes over the QPs that exist at this moment.
void spare_existing_queue_pairs();

// Moves every connected QP to the error state at one instant, with IBV_EVENT_QP_FATAL.
void fail_all_queue_pairs();

// Observation

struct LiveObjects {
  int64_t device_lists = 0, contexts = 0, pds = 0, mrs = 0, windows = 0, channels = 0, cqs = 0,
          srqs = 0, qps = 0;
  bool operator==(const LiveObjects&) const = default;
};

struct Counters {
  // The present state.
  LiveObjects live;
  uint64_t pinned_bytes = 0;  // Memory regions, in whole pages.
  uint64_t queue_bytes = 0;   // About what a card would pin for the QPs, CQs and SRQs.
  uint64_t srq_posted = 0;    // Receives waiting in all SRQs.
  uint64_t bound_windows = 0;
  uint64_t waiting_work = 0;  // Posted to a send queue and not yet carried out.

  // Totals since reset().
  uint64_t peak_pinned_bytes = 0;
  uint64_t qps_created = 0;
  uint64_t rnr_events = 0;
  uint64_t doorbells = 0;  // Calls of ibv_post_send.
  uint64_t work_requests = 0;
  uint64_t inline_requests = 0;
  uint64_t send_completions = 0;
  uint64_t receive_completions = 0;
  uint64_t forced_failures = 0;  // By fail_work().
  uint64_t remote_access_errors = 0;
  uint64_t empty_sends = 0;
  uint64_t send_bytes = 0, write_bytes = 0, read_bytes = 0;
};
Counters counters();

// Whether this thread is within a verb, whose allocations and locks are not the caller's.
bool in_call();

struct QpInfo {
  std::string device;
  uint32_t number = 0;
  bool uses_srq = false;
  ibv_qp_attr attr{};  // All that ibv_modify_qp has set, with qp_state and cap.
};
// The live QPs, oldest first.
std::vector<QpInfo> queue_pairs();

// A breach of the verbs contract. The call also fails, where a card would fail it.
enum class Breach {
  bad_handle,
  bad_argument,
  wrong_state,
  bad_attribute_mask,
  path_mismatch,  // The two QPs disagree on MTU, PSN, GID type, partition or read depth.
  queue_overrun,
  cq_overrun,
  // A remote key that has been withdrawn only counts in remote_access_errors, since an honest peer
  // can lose that race.
  bad_key,
  out_of_bounds,
  access_denied,
  unacknowledged_events,
  live_children,
  buffer_changed,
  deregistered_while_posted,
};

struct Violation {
  Breach breach;
  std::string text;
};

// Both return what has been recorded and forget it, so that a test can provoke it on purpose.
std::vector<Violation> take_violations();
uint64_t take_rnr_events();

// Restores the default device and behaviour, cancels failures and hooks, and zeroes the totals.
// msgr_verbs_standin_checks calls it after each test, having failed that test if a violation or a
// receiver-not-ready event was left untaken.
void reset();

}  // namespace msgr::standin
