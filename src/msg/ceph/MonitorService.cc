#include "msg/ceph/MonitorService.h"

#include <mutex>

#include "msg/auth/AuthRegistry.h"
#include "msg/ceph/TicketMethod.h"
#include "msg/os/ExitHalt.h"
#include "msg/os/ForkGuard.h"

namespace msgr::ceph {

/// The side that any thread may call, and that may outlive the messenger.
class MonitorService::Front final : public MonitorClient,
                                    public TicketSource,
                                    public std::enable_shared_from_this<Front> {
 public:
  Front(MonitorSetup setup, std::shared_ptr<const ForkGuard> fork_guard)
      : fork_guard_(std::move(fork_guard)),
        renewal_timeout_(setup.config.get_duration("ms_connection_ready_timeout") / 2),
        setup_(std::move(setup)) {}

  void start(bool accepts_tickets) {
    const std::lock_guard lock(mutex_);
    unavailable_ = {};
    setup_.needs_rotating_keys = accepts_tickets;
    if (const Error error = accepts_tickets ? open_session() : Error()) {
      setup_.log.write(LogLevel::warning, "cephx peers cannot be admitted: " + error.message());
    }
  }

  void shutdown(Task done) {
    std::unique_lock lock(mutex_);
    unavailable_ = {Errc::closed, "the messenger has been shut down"};
    MonitorSession* session = session_.get();
    lock.unlock();
    if (session != nullptr) {
      session->shutdown(std::move(done));
    }
  }

  void release() {
    std::unique_lock lock(mutex_);
    unavailable_ = {Errc::closed, "the messenger has been shut down"};
    const std::shared_ptr<WorkerPool> workers = std::move(setup_.workers);
    const std::unique_ptr<MonitorSession> session = std::move(session_);
    lock.unlock();
  }

  MonitorStatus status() const override {
    return fork_guard_->in_child() ? MonitorStatus{.last_error = ForkGuard::error()}
                                   : credentials_.status.get();
  }
  const Credentials& credentials() const override { return credentials_; }

  void renew(Callback<void(const Error&)> done) override {
    submit({.kind = MonitorRequest::Kind::renewal,
            .options = {.timeout = renewal_timeout_},
            .done = [done = std::move(done)](const MonitorReply& reply) { done(reply.error); }});
  }

 private:
  Task start_login(Duration timeout, Callback<void(Result<MonitorStatus>)> done) override {
    return submit({.kind = MonitorRequest::Kind::login,
                   .options = {.timeout = timeout},
                   .done = [this, done = std::move(done)](const MonitorReply& reply) {
                     if (done) {
                       done(reply.error ? Result<MonitorStatus>(reply.error) : status());
                     }
                   }});
  }

  Task start_command(std::string json, MonitorCommandOptions options,
                     Callback<void(MonitorReply)> done) override {
    return submit(
        {.json = std::move(json), .options = std::move(options), .done = std::move(done)});
  }

  Task submit(MonitorRequest request) {
    if (const Error error = hand_over(request)) {
      if (request.done) {
        request.done({.error = error});
      }
      return [] {};
    }
    return [weak = weak_from_this(), id = request.id] {
      if (const std::shared_ptr<Front> self = weak.lock(); self && !self->fork_guard_->in_child()) {
        const std::lock_guard lock(self->mutex_);
        if (self->session_) {
          self->session_->cancel(id);
        }
      }
    };
  }

  Error hand_over(MonitorRequest& request) {
    if (fork_guard_->in_child()) {
      return ForkGuard::error();
    }
    if (ExitHalt::forbids_waiting()) {
      return {Errc::closed, "the process is exiting"};
    }
    const std::lock_guard lock(mutex_);
    if (Error error = unavailable_ ? unavailable_ : open_session()) {
      return error;
    }
    request.id = ++last_id_;
    return session_->submit(request) ? Error()
                                     : Error(Errc::closed, "the monitor client has stopped");
  }

  /// After a failure, the next request tries again.
  Error open_session() {
    if (!session_) {
      Result<std::unique_ptr<MonitorSession>> session = MonitorSession::start(setup_, credentials_);
      if (!session) {
        credentials_.status.set({.last_error = session.error()});
        return session.error();
      }
      session_ = *std::move(session);
    }
    return {};
  }

  const std::shared_ptr<const ForkGuard> fork_guard_;
  const Duration renewal_timeout_;
  Credentials credentials_;

  std::mutex mutex_;
  MonitorSetup setup_;
  Error unavailable_{Errc::wrong_state, "the messenger has not started; call start() first"};
  uint64_t last_id_ = 0;
  std::unique_ptr<MonitorSession> session_;
};

std::unique_ptr<MonitorService> MonitorService::create(
    AuthRegistry& auth, MonitorSetup setup, std::shared_ptr<const ForkGuard> fork_guard) {
  if (!auth.monitor_keys()) {
    return nullptr;
  }
  setup.auth_name = auth.own_name();
  setup.keyring = *auth.monitor_keys();
  const auto front = std::make_shared<Front>(std::move(setup), std::move(fork_guard));
  auth.use_tickets(make_ticket_method(front));
  return std::unique_ptr<MonitorService>(new MonitorService(front));
}

MonitorService::~MonitorService() { front_->release(); }

std::shared_ptr<MonitorClient> MonitorService::client() const { return front_; }

void MonitorService::start(bool accepts_tickets) { front_->start(accepts_tickets); }
void MonitorService::shutdown(Task done) { front_->shutdown(std::move(done)); }

}  // namespace msgr::ceph
