#pragma once

#include "msg/async/tcp/SpinReader.h"
#include "msg/async/tcp/TcpContext.h"
#include "msg/async/uring/Counters.h"
#include "msg/async/uring/Crowd.h"
#include "msg/async/uring/KernelRing.h"
#include "msg/async/uring/Operation.h"

namespace msgr::uring {

/// Runs one worker's operations. It submits those of a loop turn together at the turn's end, and
/// hands out their completions as a Poller. Only that worker uses it.
class WorkerRing final : private Poller {
 public:
  /// `tuning` and `counters` must outlive the ring.
  static Result<std::unique_ptr<WorkerRing>> open(Worker& worker, const Tuning& tuning,
                                                  Counters& counters, const TcpContext& tcp);
  /// What the kernel has still not let go of is leaked, and counted as quarantined.
  ~WorkerRing() override;

  Worker& worker() const { return worker_; }
  const Tuning& tuning() const { return tuning_; }
  Counters& counters() const { return counters_; }
  /// For TcpReader::read().
  const Buffer& scratch() const { return scratch_; }
  SpinReader& spin_reader() { return spin_reader_; }

  /// Call it when a socket has had input.
  void note_input(const void* socket) { crowd_.note_input(socket); }
  /// Whether short sends and receives should go through the ring.
  bool suits_messages() const { return crowd_.is_present() || tuning_.always_batch; }
  /// Whether a socket should wait through the ring. A worker that spins sees completions without a
  /// system call.
  bool suits_waiting() const { return suits_messages() || worker_spins_; }

  /// Call it when every operation has been abandoned. `done` runs when the kernel has let go of
  /// them, or has had long enough. It may destroy the ring.
  void drain(Task done);

 private:
  friend class Operation;

  template <Operation::Hook Operation::* Member>
  using List =
      boost::intrusive::list<Operation,
                             boost::intrusive::member_hook<Operation, Operation::Hook, Member>,
                             boost::intrusive::constant_time_size<false>>;

  WorkerRing(Worker& worker, const Tuning& tuning, Counters& counters, const TcpContext& tcp,
             std::unique_ptr<KernelRing> kernel);

  void enqueue(Operation& operation);
  void abandon(Operation& operation);
  void flush();
  void submit();
  void stall(int number);

  bool poll() override;
  bool prepare_to_sleep() override;
  void dispatch(Operation& operation, Completion completion);

  Worker& worker_;
  const Tuning& tuning_;
  Counters& counters_;
  const Logger log_;
  const bool worker_spins_;
  std::unique_ptr<KernelRing> kernel_;
  const Buffer scratch_;
  SpinReader spin_reader_;
  Crowd crowd_;

  List<&Operation::queue_hook_> queue_;
  /// The ring owns these.
  List<&Operation::abandoned_hook_> abandoned_;
  /// The one whose complete() is running.
  const Operation* completing_ = nullptr;
  /// The kernel refused the last system call, and `retry_` is set.
  bool stalled_ = false;
  bool warned_ = false;

  std::unique_ptr<Watch> watch_;
  std::unique_ptr<PollHook> polling_;
  std::unique_ptr<Deferred> flush_;
  std::unique_ptr<Timer> retry_;
  /// Only while draining.
  std::unique_ptr<Timer> drained_;
};

}  // namespace msgr::uring
