#pragma once

#include <memory>

#include "msg/ceph/MonitorClient.h"
#include "msg/ceph/MonitorSession.h"

namespace msgr {
class AuthRegistry;
class ForkGuard;
}  // namespace msgr

namespace msgr::ceph {

/// A messenger's monitor client, as the messenger owns it. Nothing is dialled and no thread is
/// started until a ticket or a command is first needed, so a program that only uses psk costs the
/// monitors nothing.
class MonitorService {
 public:
  /// Null if `auth` has no use for one. Otherwise `auth` supplies the name and the keys of `setup`,
  /// and gets its tickets here.
  static std::unique_ptr<MonitorService> create(AuthRegistry& auth, MonitorSetup setup,
                                                std::shared_ptr<const ForkGuard> fork_guard);
  MonitorService(const MonitorService&) = delete;
  MonitorService& operator=(const MonitorService&) = delete;
  /// Waits for the session to stop. The client then fails with `closed`.
  ~MonitorService();

  std::shared_ptr<MonitorClient> client() const;

  /// If peers will show us tickets, it logs in now, without waiting for that.
  void start(bool accepts_tickets);
  /// `done` is destroyed once no callback of the session can run any more.
  void shutdown(Task done);

 private:
  class Front;

  explicit MonitorService(std::shared_ptr<Front> front) : front_(std::move(front)) {}

  const std::shared_ptr<Front> front_;
};

}  // namespace msgr::ceph
