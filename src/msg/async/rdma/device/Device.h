#pragma once

#include <sys/types.h>

#include <atomic>
#include <climits>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "msg/Buffer.h"
#include "msg/async/rdma/device/DeviceThread.h"
#include "msg/async/rdma/device/Verbs.h"

namespace msgr::rdma {

/// A copy of an asynchronous event. It has no pointers, since its object may be gone by now.
struct DeviceEvent {
  ibv_event_type type = IBV_EVENT_DEVICE_FATAL;
  uint32_t queue_pair = 0;
  /// The context value of the queue pair, CQ or SRQ: a serial number, which is never reused.
  uint64_t serial = 0;
};

/// An open device and its one protection domain, which all workers share. Thread-safe.
class Device {
 public:
  /// Called on any thread, with the device locked.
  using Subscriber = std::function<void(const DeviceEvent&)>;

  /// With relaxed ordering, the device's writes to a region may reach memory in any order. All
  /// those that a completion reports have arrived before it.
  enum class Ordering { strict, relaxed };

  static constexpr uint32_t kSoftRoceVendor = 0xffffff;

  static Result<std::shared_ptr<Device>> open(ibv_device* device);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const std::string& name() const { return name_; }
  const std::string& sysfs_path() const { return sysfs_path_; }
  const ibv_device_attr& limits() const { return limits_; }
  bool is_iwarp() const { return iwarp_; }
  bool has_srq() const { return limits_.max_srq > 0 && limits_.max_srq_wr > 0; }
  /// Whether a window of type 2 could be allocated when the device was opened.
  bool has_windows() const { return has_windows_; }
  /// When soft-RoCE retransmits a request, it runs the binds behind it a second time. That breaks
  /// the queue pair, and on Linux 6.1 with no completion to say so.
  bool repeats_binds() const { return limits_.vendor_id == kSoftRoceVendor; }
  /// Not on iWARP, where the destination of every READ would have to allow remote writes.
  bool can_pull() const { return !iwarp_ && read_depth() > 0; }
  uint8_t read_depth() const;
  /// The NUMA node that the card is attached to, if the kernel knows.
  std::optional<unsigned> numa_node() const { return numa_node_; }
  /// The most inline bytes worth asking for. QueuePair lowers it when the device refuses more.
  unsigned inline_limit() const { return inline_limit_; }
  void set_inline_limit(unsigned bytes) { inline_limit_ = bytes; }

  /// Valid while the caller is a subscriber, or holds the lock of the DeviceList.
  ibv_context* context() const { return context_; }
  ibv_pd* domain() const { return domain_; }
  uint64_t next_serial() { return ++serial_; }

  /// The Error for a failed verb. Some values of `number` show that the device is gone.
  Error error(int number, std::string_view verb);

  /// Local access only: a peer reaches memory through windows. Sets errno if it returns null.
  /// `receipt` is kept for as long as the memory is pinned.
  ibv_mr* register_memory(MutableBytes memory, Ordering ordering = Ordering::strict,
                          std::shared_ptr<void> receipt = {});
  /// A region that closing the device has freed is passed over.
  void deregister(ibv_mr* region);

  /// Runs and destroys `task` on the device's thread; see also SlowCommands. If the device is open
  /// now, it stays open until then.
  void run_in_background(Task task) { thread_->post(std::move(task)); }
  bool has_background_work() const { return !thread_->is_idle(); }

  /// Returns false, and does nothing, if the device has failed or is closed.
  [[nodiscard]] bool subscribe(uint64_t serial, Subscriber subscriber);
  void unsubscribe(uint64_t serial);
  /// Hands the events that are waiting to every subscriber.
  void read_events();
  /// Hold it to destroy a CQ or SRQ, which would wait for an unacknowledged event.
  [[nodiscard]] std::unique_lock<std::mutex> lock_out_events() { return std::unique_lock(mutex_); }

  /// Whether a port has changed since the last call.
  bool take_changed() { return changed_.exchange(false); }
  bool has_failed() const { return failed_; }
  /// As if it had raised a fatal event.
  void declare_failed();
  /// Closes a failed device that has no subscriber, even if memory is still pinned on it: the
  /// driver cannot remove the device while it is open.
  void close_if_failed();

  /// Whether it has a subscriber, or a command under way.
  bool is_busy();
  /// Unless it is busy, refuses any further use, and has its thread unpin all memory and close it.
  void close_if_unused();
  /// The same on the caller's thread. Tasks that are left on the device's thread must not need it.
  void close_now_if_unused();
  bool is_closed() const { return closed_; }

 private:
  Device() = default;
  bool has_users() const { return !subscribers_.empty() || registering_ > 0; }
  void close();
  void announce(const DeviceEvent& event);

  std::string name_;
  std::string sysfs_path_;
  ibv_device_attr limits_{};
  bool iwarp_ = false;
  bool has_windows_ = false;
  std::optional<unsigned> numa_node_;
  pid_t process_ = 0;
  std::atomic<unsigned> inline_limit_ = UINT_MAX;
  std::atomic<uint64_t> serial_ = 0;
  std::atomic<bool> changed_ = false;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> closed_ = false;  // Or about to be.

  std::mutex mutex_;
  ibv_context* context_ = nullptr;
  ibv_pd* domain_ = nullptr;
  unsigned registering_ = 0;  // Calls under way, which take too long to hold the lock for.
  std::map<uint64_t, Subscriber> subscribers_;
  std::map<ibv_mr*, std::shared_ptr<void>> regions_;  // With their receipts.

  std::optional<DeviceThread> thread_{std::in_place};
};

}  // namespace msgr::rdma
