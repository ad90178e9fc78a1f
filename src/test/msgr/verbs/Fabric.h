// The stand-in's objects. Each verbs structure is the base of one, and a single lock guards all.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <unordered_map>

#include "test/msgr/verbs/StandIn.h"

namespace msgr::standin {

// A queue whose descriptor is readable while it is not empty.
class EventQueue {
 public:
  struct Event {
    void* about;  // The object, or null for a port or the device.
    ibv_async_event details;
  };

  EventQueue();
  ~EventQueue();
  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;

  int descriptor() const { return fd_; }
  void push(const Event& event);
  // Waits, with the lock released, unless the descriptor has been made non-blocking.
  std::optional<Event> pop(std::unique_lock<std::mutex>& lock);
  void forget(const void* about);

 private:
  void clear_if_empty();

  int fd_;
  std::deque<Event> events_;
};

struct Context;
struct Qp;

struct Device : ibv_device {
  DeviceSpec spec;
  uint64_t guid = 0;
  bool present = true;
  bool gids_changed = false;
  uint32_t next_qp_number = 0;
  std::map<uint32_t, Qp*> qps;
  ibv_context cm_context{};  // For rdma_cm_id::verbs. It names the device, and takes no verb.

  bool is_iwarp() const { return spec.transport == IBV_TRANSPORT_IWARP; }
  PortSpec* port(uint32_t number);
  const Gid* gid(uint32_t port_number, uint32_t index);
};

struct Object {
  virtual ~Object() = default;
  Context* owner = nullptr;
  int64_t LiveObjects::* kind = nullptr;
  std::vector<Object*> parents;
  int children = 0;
  int unacknowledged_events = 0;
  std::thread::id event_reader;  // Who got the latest asynchronous event.
  uint64_t pinned_bytes = 0;
  uint64_t queue_bytes = 0;
};

struct Context : ibv_context, Object {
  std::shared_ptr<Device> card;
  EventQueue events;
  bool dead = false;
  Destroys destroys = Destroys::succeed;
};

struct Pd : ibv_pd, Object {};

struct Mr : ibv_mr, Object {
  unsigned access = 0;
  int64_t posted = 0;  // Slices of it that the device may still touch.
};

struct Window : ibv_mw, Object {
  uint32_t key = 0;
  Mr* region = nullptr;  // Null unless bound.
  uint64_t qp_serial = 0;
  uint64_t address = 0, bytes = 0;
  unsigned access = 0;
};

struct Channel : ibv_comp_channel, Object {
  EventQueue events;
};

// Registered memory named by a work request.
struct Slices {
  std::vector<ibv_sge> list;
  bool device_writes = false;
  size_t digest = 0;
  uint64_t bytes() const;
};

struct Receive {
  uint64_t wr_id;
  Slices memory;
};

struct ReceiveQueue {
  uint32_t depth = 0, max_sge = 0;
  uint32_t unpolled = 0;  // A consumed receive keeps its slot until its completion is polled.
  std::deque<Receive> posted;
};

struct Srq : ibv_srq, Object {
  std::shared_ptr<ReceiveQueue> receives = std::make_shared<ReceiveQueue>();
  uint32_t limit = 0;
};

struct Completion {
  ibv_wc wc{};
  uint64_t qp_serial = 0;
  uint64_t frees_sends_before = 0;
  std::shared_ptr<ReceiveQueue> frees_slot_of;
};

struct Cq : ibv_cq, Object {
  enum class Armed { no, solicited, any } armed = Armed::no;
  std::deque<Completion> entries;
  uint64_t serial = 0;
  int completion_vector = 0;
};

struct Request {
  ibv_send_wr wr;  // Its `next` and `sg_list` dangle.
  Slices memory;   // Empty if inline.
  std::string inline_data;
  uint32_t bytes = 0;
  ibv_wc_status local_fault = IBV_WC_SUCCESS;
  bool met_rnr = false;
};

// The TCP connection under an iWARP QP.
struct Stream {
  uint64_t peer_serial = 0;    // 0 unless it is open.
  bool may_send = false;       // The end that accepted must first hear from the dialler.
  std::deque<Request> unsent;  // Complete for the sender, but not yet at the peer.
  uint64_t unsent_bytes = 0;
};

struct Qp : ibv_qp, Object {
  uint64_t serial = 0;  // Unlike the QP number, never reused.
  ibv_qp_attr attr{};
  bool signal_all = false;
  ibv_gid_type gid_type = IBV_GID_TYPE_ROCE_V2;
  ibv_gid source_gid{};
  bool established = false;
  bool spared = false;  // By fail_work().
  bool flush_awaits_ack = false;
  std::shared_ptr<ReceiveQueue> receives;
  // Requests are numbered as posted. `sends` starts at `retired`; retired <= completed <= executed.
  std::deque<Request> sends;
  uint64_t retired = 0, completed = 0, executed = 0;
  Stream stream;

  uint64_t posted() const { return retired + sends.size(); }
  Request& request(uint64_t number) { return sends[number - retired]; }
};

struct WorkFailure {
  Work work;
  ibv_wc_status status;
  int countdown;
};

struct Fabric {
  std::mutex mutex;
  std::vector<std::shared_ptr<Device>> devices;
  bool devices_chosen = false;  // Else the default device is made when first needed.
  std::map<ibv_device**, std::vector<std::shared_ptr<Device>>> device_lists;
  std::unordered_map<const void*, std::unique_ptr<Object>> objects;  // By verbs structure.
  std::unordered_map<uint32_t, Mr*> regions;                         // By key.
  std::unordered_map<uint32_t, Window*> windows;                     // By key >> 8.
  std::map<uint64_t, Qp*> qps;                                       // By serial.
  std::set<const Srq*> srqs;
  std::set<uint64_t> stalled;  // Serials of QPs with work that is waiting for something.
  std::vector<uint64_t> withheld_last_wqe;
  std::vector<uint64_t> broken_streams;  // Serials of QPs whose ids and peers are yet to be told.
  uint32_t next_key_index = 1;
  uint64_t next_serial = 1;

  Behaviour behaviour;
  int deliveries_allowed = 0;
  std::function<void(ibv_cq*)> before_arming;
  std::set<std::string, std::less<>> held_verbs;
  std::condition_variable verbs_released;
  std::condition_variable event_acknowledged;
  int held_calls = 0;
  std::vector<SlowCalls> slow_calls;
  CallFailure call_failure{.times = 0};
  std::string failed_call;
  std::optional<WorkFailure> work_failure;
  Counters counters;
  std::vector<Violation> violations;
};

Fabric& fabric();

// Returns `error`, for the verb to return.
int violate(Breach breach, std::string_view text, int error = EINVAL);

// One call of a verb: holds the lock, checks handles and applies injected failures.
class Call {
 public:
  // Comes before the lock, so that in_call() covers that too.
  struct Presence {
    Presence();
    ~Presence();
    Presence(const Presence&) = delete;
    Presence& operator=(const Presence&) = delete;
  } presence;

  enum Kind { ordinary, destroys, reads_queue };
  explicit Call(std::string_view verb, Kind kind = ordinary);

  // The object behind a handle; null, with error() set, if the call is to fail.
  template <class T, class Handle>
  T* open(Handle* handle) {
    return admit(handle) ? static_cast<T*>(handle) : nullptr;
  }
  bool admit(const void* handle);
  int error() const { return error_; }
  int minus_one_if_failed() const { return error_ == 0 ? 0 : -1; }

  // Each sets errno and error(), and returns null for the verbs that create.
  std::nullptr_t fail(int error);
  std::nullptr_t refuse(Breach breach, std::string_view why, int error = EINVAL);

  // Checks that `object` may go, having waited for other threads to acknowledge its events.
  // The caller then calls discard().
  bool may_destroy(const Object& object);
  bool may_pin(uint64_t bytes);

  std::unique_lock<std::mutex> lock;

 private:
  std::string_view verb_;
  Kind kind_;
  int error_ = 0;
};

void enrol(const void* handle, std::unique_ptr<Object> object);

template <class Handle, class T>
T* adopt(std::unique_ptr<T> object, Context* owner, int64_t LiveObjects::* kind,
         const std::vector<Object*>& parents) {
  T* adopted = object.get();
  adopted->owner = owner;
  adopted->kind = kind;
  adopted->parents = parents;
  enrol(static_cast<Handle*>(adopted), std::move(object));
  return adopted;
}

// Frees an object with all that it holds, unchecked.
void discard(const void* handle);
// The whole of a verb that destroys.
int destroy(std::string_view verb, const void* handle);

// CmIds.cc
int raise_on_cm_ids(const Device& card, rdma_cm_event_type type);
bool has_cm_id(const Qp& qp);
void disconnect_cm_id(uint64_t qp_serial);

// ConnectionManager.cc
void send_waiting_requests();

// Devices.cc
void install_devices(const std::vector<DeviceSpec>& specs);
void need_devices();
ibv_gid parse_gid(const std::string& address);
void raise_event(Context& context, ibv_event_type type, int port);
void raise_event(Qp& qp, ibv_event_type type);

// Memory.cc
ibv_mw* alloc_window(ibv_pd* pd, ibv_mw_type type);
int dealloc_window(ibv_mw* mw);
// Checks keys, bounds and rights, and marks the memory as in use until release_slices().
ibv_wc_status claim_slices(const ibv_pd* pd, std::span<const ibv_sge> list, bool device_writes,
                           Slices& out);
// Keys that name no region are left to claim_slices().
bool allow_remote_write(std::span<const ibv_sge> list);
bool still_registered(const Slices& slices);
void check_unchanged(const Slices& slices);
void release_slices(Slices& slices);
void gather(const Slices& from, char* to);
void scatter(std::string_view from, Slices& to);
// The memory that a peer reaches through `qp`; null if it may not.
char* reach_remote(const Qp& qp, uint32_t key, uint64_t address, uint64_t bytes, unsigned right);
ibv_wc_status bind_window(const Qp& qp, const ibv_send_wr& wr);
bool invalidate_window(const Qp& qp, uint32_t key);
void unbind_window(Window& window);

// Queues.cc
int poll_completions(ibv_cq* handle, int max_entries, ibv_wc* out);
int arm_completions(ibv_cq* handle, int solicited_only);
int post_shared_receives(ibv_srq* handle, ibv_recv_wr* wr, ibv_recv_wr** bad);
int post_receives(ibv_qp* handle, ibv_recv_wr* wr, ibv_recv_wr** bad);
void push_completion(ibv_cq* handle, Completion completion, bool solicited);
void complete_receive(Qp& qp, ibv_wc wc, bool solicited);
void drop_receives(ReceiveQueue& queue);
// Frees the queue slots that the completion stands for.
void release_completion(const Completion& completion);
ibv_wc failure(ibv_wc_status status);
uint64_t ring_bytes(uint64_t entries, uint64_t entry_bytes);

// QueuePairs.cc
void open_stream(Qp& dialler, Qp& acceptor);
void fail_qp(Qp& qp);
void empty_qp(Qp& qp);
// The QP that the requests of `qp` reach, if there is one; it may not be ready to receive yet.
Qp* find_peer(const Qp& qp);
bool paths_agree(const Qp& sender, const Qp& receiver);

// Transfers.cc
int post_sends(ibv_qp* handle, ibv_send_wr* wr, ibv_send_wr** bad);
void retire_sends(Qp& qp, uint64_t before);
void flush_sends(Qp& qp);
// Carries out all work that nothing holds back any longer.
void run_stalled();

}  // namespace msgr::standin
