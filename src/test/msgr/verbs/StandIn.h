// Controls the verbs stand-in: a test-only library, linked in place of libibverbs and librdmacm,
// whose devices share one fabric inside the process. It is stricter than any card, and fails or
// delays anything on demand.
//
// Unless told otherwise it has one RoCE v2 device, "standin0", that holds 127.0.0.1 and ::1, and
// carries out work requests as they are posted. It has no thread and no clock. Like a card, it
// scribbles on posted receive buffers and on the undefined fields of failed completions.
// The environment variable MSGR_TEST_CARD gives that device one of card_profile()'s profiles.
//
// Its librdmacm connects QPs that the user has created, and nothing else connects an iWARP
// device's. There the dialler must send first, and a SEND that finds no receive ends the
// connection. A SEND or WRITE completes once the sender's TCP has it, whatever becomes of it later.
//
// Every function here may be called from any thread.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

namespace msgr::standin {

// Devices

struct Gid {
  int index = 0;          // Indexes that no Gid names are holes.
  std::string address{};  // IPv4 or IPv6 text.
  ibv_gid_type type = IBV_GID_TYPE_ROCE_V2;
  uint32_t ifindex = 1;  // The loopback link. On iWARP before Linux 6.6 it is 0.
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

// What ibv_create_qp does when asked for more than max_inline_bytes.
enum class ExcessInline { fails, fails_without_errno, is_reduced, fails_when_posted };

// What ibv_query_device says of memory windows.
struct WindowClaims {
  unsigned flags = 0;
  int max_mw = 0;
};

struct DeviceSpec {
  std::string name = "standin0";
  std::vector<PortSpec> ports = {PortSpec{}};
  ibv_transport_type transport = IBV_TRANSPORT_IB;
  std::string sysfs_path{};  // Becomes ibv_device::ibdev_path.
  bool has_srq = true;
  bool has_windows = true;  // Whether they can be allocated and bound, whatever is claimed.
  uint32_t max_inline_bytes = 220;
  int max_sge = 16;
  int max_read_sge = 4;
  int max_qp = 65536;
  int max_qp_wr = 16384;
  int max_srq_wr = 32767;
  int max_cqe = (1 << 22) - 1;
  int max_rd_atomic = 16;
  uint32_t max_message_bytes = 1U << 30;
  std::optional<int> max_receive_sge{};      // Else max_sge.
  std::optional<int> max_initiated_reads{};  // Else max_rd_atomic.
  uint32_t vendor_id = 0;
  int completion_vectors = 4;
  bool can_resize_cq = true;
  bool has_immediate_data = true;
  bool needs_both_queues = false;      // Neither depth of a QP may be 0.
  uint32_t request_header_bytes = 32;  // Counts towards Counters::queue_bytes.
  bool purges_on_destroy = false;      // As if Behaviour::purge_on_destroy were always set.
  bool ignores_ack_timeout = false;    // As if Behaviour::retry_for_ever were always set.

  ExcessInline excess_inline = ExcessInline::fails;
  bool rounds_inline_up = false;  // It grants all the room that a request has.
  // Whatever was granted, posting takes 16 inline bytes for each gather entry of the QP, or 32.
  bool inline_lies_in_gather_list = false;
  int long_inline_error = EINVAL;  // These two are what ibv_post_send returns.
  int unknown_opcode_error = EINVAL;

  std::optional<WindowClaims> window_claims{};  // Else the truth.
  uint64_t max_window_bytes = std::numeric_limits<uint64_t>::max();
  bool bind_overwrites_key = false;  // Posting a bind stores the new key in ibv_mw::rkey.

  bool listener_owns_requests = false;  // Destroying it resets those not yet accepted.
  bool cm_id_holds_qp = false;          // Destroying a QP waits for the id that connected it.
};

// The limits and quirks of a real card, on a device that is still "standin0" at 127.0.0.1 and ::1.
//   RoCE:    mlx5, mlx4, irdma_roce, bnxt_re, hns, hns_hip09, qedr
//   iWARP:   irdma_iwarp, irdma_x722, erdma, cxgb4
//   Neither: efa
// Throws std::invalid_argument for any other name.
DeviceSpec card_profile(std::string_view name);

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

// Raises RDMA_CM_EVENT_ADDR_CHANGE or RDMA_CM_EVENT_DEVICE_REMOVAL on each of librdmacm's ids that
// is bound to the device, and returns their number. After a removal an id can only be destroyed.
// kill_device() raises that one too.
int raise_cm_event(const std::string& device, rdma_cm_event_type type);

// Timing and quirks

enum class LastWqe {
  prompt,  // Raised with the flushed completions.
  early,   // The send queue is flushed only once the event has been acknowledged.
  late,    // Withheld until this setting changes.
  never,
};

// Unless `ready`, each SEND meets a receiver that is not ready, whatever is posted there. It counts
// in rnr_events once. On iWARP, which has no such retries, it ends the connection.
enum class Receivers {
  ready,
  briefly_late,  // The SEND waits, unless its QP's rnr_retry is 0.
  late,          // The SEND waits only if rnr_retry is 7, which means for ever.
};

struct Behaviour {
  bool hold_delivery = false;          // Work requests wait, but for a local invalidation.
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
  Receivers receivers = Receivers::ready;
  // rdma_connect gets no answer. Destroying such an id on iWARP is a breach: the kernel would wait.
  bool hold_connection_requests = false;
  bool lacks_connection_manager = false;  // As without the rdma_ucm module.
};

// Whatever the new behaviour no longer holds back happens before this returns.
void set_behaviour(const Behaviour& behaviour);

// Lets this many more work requests past hold_delivery.
void deliver(int work_requests);

// The hook runs at the start of each ibv_req_notify_cq, on the caller's thread and with no lock
// held: a completion that it causes lands between the last empty poll and arming.
void before_arming(std::function<void(ibv_cq*)> hook);

// From now on each call of this verb, such as "ibv_reg_mr", blocks before it has any effect. Other
// verbs go on. Several may be held at once.
void hold_calls(const std::string& verb);
// Returns once the blocked calls have had their effect, so nothing that follows overtakes them.
void release_calls();
// How many threads are blocked in this way.
int held_calls();

// Failures

struct CallFailure {
  // For example "ibv_create_qp". Empty means any verb but those that destroy, poll or get events.
  std::string verb{};
  int nth = 1;  // Counted from now.
  int times = 1;
  int error = ENOMEM;  // An exhausted RDMA cgroup gives EAGAIN.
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
          srqs = 0, qps = 0, cm_channels = 0, cm_ids = 0;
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
  uint64_t srq_bytes = 0;  // The part of `send_bytes` that went into shared receive queues.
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

struct CqInfo {
  int entries = 0;
  int completion_vector = 0;
};
// The live CQs, oldest first.
std::vector<CqInfo> completion_queues();

struct RegionInfo {
  void* address = nullptr;
  size_t bytes = 0;
  unsigned access = 0;  // With optional flags, such as IBV_ACCESS_RELAXED_ORDERING.
};
// The live memory regions, oldest first.
std::vector<RegionInfo> regions();

// One thread's calls of a verb that is a slow command on a card: ibv_reg_mr, ibv_dereg_mr,
// ibv_alloc_mw or ibv_dealloc_mw. Calls that fail or are still held count too.
struct SlowCalls {
  std::string verb;
  std::thread::id thread;
  std::string thread_name;
  uint64_t count = 0;
};
// Both cover the time since reset() or forget_slow_calls().
std::vector<SlowCalls> slow_calls();
uint64_t slow_call_count(std::string_view verb);
void forget_slow_calls();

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
