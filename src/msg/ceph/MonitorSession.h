#pragma once

#include <set>

#include "msg/Messenger.h"
#include "msg/auth/Methods.h"
#include "msg/ceph/Hunt.h"
#include "msg/ceph/MonitorRequests.h"
#include "msg/ceph/MonitorWire.h"
#include "msg/ceph/Renewal.h"

namespace msgr::ceph {

/// What a monitor client takes from the messenger that it serves.
struct MonitorSetup {
  EntityName name{};
  std::string auth_name{};
  Config config{};
  Network network = Network::public_network;
  Logger log{};
  std::shared_ptr<KeyringFile> keyring{};
  std::shared_ptr<WorkerPool> workers{};
  /// Whether peers will show us tickets.
  bool needs_rotating_keys = false;
};

/// Stays logged in to one monitor after another, and serves requests over that connection.
///
/// It has a messenger of its own on the same workers, because monitors speak only TCP, and so that
/// no policy, throttle or Dispatcher of the application can get in its way. All its state belongs
/// to the worker of that messenger's loopback connection.
class MonitorSession final : private Dispatcher {
 public:
  /// It begins to look for a monitor at once. `credentials` must outlive it.
  static Result<std::unique_ptr<MonitorSession>> start(const MonitorSetup& setup,
                                                       Credentials& credentials);

  // Any thread may call these three.
  /// `request` is left as it is if the session has been shut down.
  bool submit(MonitorRequest& request);
  void cancel(uint64_t id);
  /// Fails the requests that wait, and then runs `done`.
  void shutdown(Task done) { messenger_->shutdown_then(std::move(done)); }

 private:
  using Kind = MonitorRequest::Kind;
  enum class Phase { pausing, logging_in, awaiting_map, ready, closed };

  MonitorSession(const MonitorSetup& setup, Credentials& credentials,
                 std::vector<std::string> monitors);
  Error start_messenger(const MonitorSetup& setup);

  // These hand over to the session's worker, unless the connection has been replaced by then.
  bool ms_dispatch(MessagePtr& message) override;
  void ms_handle_connect(const ConnectionRef& connection) override;
  void ms_handle_reset(const ConnectionRef& connection, const Error& reason) override;
  void ms_handle_refused(const ConnectionRef& connection, const Error& reason) override;
  void ms_handle_fast_close(const ConnectionRef& connection, const Error& reason) override;
  void post_for(const ConnectionRef& connection, Task task);

  void dial_next();
  void dial(bool keep_global_id);
  void on_connected();
  void on_lost(const Error& reason);
  void pause_after_shortage();
  void on_message(Message& message);
  void on_map(const MonitorMap& map);
  void follow(Renewal::Step step);
  void publish(const Error& last_error);

  void accept(MonitorRequest request);
  void send_command(const MonitorRequest& request);
  Error timeout_of(const MonitorRequest& request) const;

  /// Does all that is due, and sets the alarm for what is not. It follows every event.
  void advance();
  TimePoint next_step_at() const;
  void take_step();

  Credentials& credentials_;
  const Logger log_;
  const Duration answer_timeout_;
  Hunt hunt_;
  Renewal renewal_;
  MonitorRequests requests_;

  Phase phase_ = Phase::pausing;
  /// When the present phase, or the renewal that is under way, began.
  TimePoint since_;
  TimePoint ready_at_;
  Duration pause_{};
  std::set<TimePoint> alarms_;  // A task cannot be taken back, so none is posted twice.
  /// Something has been asked for since the latest round or renewal began.
  bool round_wanted_ = false;
  bool renewal_wanted_ = false;

  std::string monitor_;
  ConnectionRef connection_;
  MonitorMap map_;
  Error last_round_;
  std::string last_warning_;

  // The handshake's side of a login, which may run on another worker.
  Latest<LoginPlan> plan_;
  std::shared_ptr<Latest<std::optional<Login>>> handshake_login_;

  ConnectionRef strand_;
  std::unique_ptr<Messenger>
      messenger_;  // Last, so that it stops the callbacks before the rest goes.
};

}  // namespace msgr::ceph
