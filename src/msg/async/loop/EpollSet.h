#pragma once

#include <boost/intrusive/list.hpp>

#include "msg/async/Worker.h"
#include "msg/os/Descriptor.h"

namespace msgr {

/// Watches, an alarm and a bell behind one descriptor, which another event loop can wait for. Asio
/// cannot serve here, as it keeps its own such descriptor to itself. All but descriptor() and
/// ring() are for the worker.
class EpollSet {
 public:
  /// `on_request` is called when a watch needs submit().
  static Result<std::unique_ptr<EpollSet>> open(Task on_request);

  int descriptor() const { return epoll_.get(); }
  /// Makes the descriptor readable until the next check().
  void ring() const;
  /// The same at `due`, or earlier.
  void set_alarm(TimePoint due);

  Result<std::unique_ptr<Watch>> watch(int descriptor, Task on_readable, Task on_writable);
  /// Tells the kernel what the watches want now.
  void submit();
  /// Notes which watches are ready, without waiting.
  void check();
  /// Calls the watches that were noted.
  void run_ready();

 private:
  using Hook =
      boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
  template <typename Item>
  using List = boost::intrusive::list<Item, boost::intrusive::constant_time_size<false>>;

  /// One direction of a watch. It is linked while its callback is due.
  struct Direction : Hook {
    Task task;
    bool wanted = false;
  };

  /// It is linked while the kernel's registration may be out of date.
  struct Entry final : Watch, Hook {
    Entry(EpollSet& owner, int number) : set(owner), descriptor(number) {}
    ~Entry() override;
    void want_readable() override { want(read); }
    void want_writable() override { want(write); }
    void want(Direction& direction);
    void note_change();
    void note_ready(uint32_t events);

    EpollSet& set;
    int descriptor;
    uint32_t registered = 0;
    Direction read;
    Direction write;
  };

  explicit EpollSet(Task on_request) : on_request_(std::move(on_request)) {}
  bool control(int operation, int descriptor, uint32_t events, void* tag) const;

  const Task on_request_;
  Descriptor epoll_;
  Descriptor bell_;
  Descriptor alarm_;
  TimePoint alarm_due_ = TimePoint::max();
  List<Entry> changed_;
  List<Direction> ready_;
};

}  // namespace msgr
