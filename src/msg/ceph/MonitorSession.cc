#include "msg/ceph/MonitorSession.h"

#include <fmt/core.h>

#include "msg/ceph/MonitorHost.h"

namespace msgr::ceph {
namespace {

constexpr size_t kMostRequestsOfAKind = 4096;
/// A session that ends sooner counts as a failed login, so that it is not repeated without a pause.
/// It is also the longest pause that a request has to sit out.
constexpr Duration kMoment = std::chrono::seconds(1);

double in_seconds(Duration time) { return std::chrono::duration<double>(time).count(); }

Config config_towards_monitors(Config config) {
  const std::initializer_list<std::pair<std::string_view, std::string>> changes = {
      {"ms_type", "async+posix"},
      {"ms_public_type", ""},
      {"ms_cluster_type", ""},
      {"ms_admin_socket", ""},
      {"ms_metrics_address", ""},
      {"ms_log_level", config.get("ms_log_level") == "debug" ? "debug" : "error"},
      {"ms_connection_idle_timeout", "0"},
      {"ms_heartbeat_with_ceph", "true"},
      {"ms_heartbeat_timeout", config.get("ms_mon_heartbeat_timeout")}};
  for (const auto& [name, value] : changes) {
    config.set(name, value).check();
  }
  // The application has chosen its limits for its own messages.
  for (const char* limit :
       {"ms_max_message_bytes", "ms_max_handshake_frame_bytes", "ms_send_queue_bytes",
        "ms_total_send_queue_bytes", "ms_receive_budget_bytes"}) {
    config.set(limit, Config().get(limit)).check();
  }
  return config;
}

}  // namespace

Result<std::unique_ptr<MonitorSession>> MonitorSession::start(const MonitorSetup& setup,
                                                              Credentials& credentials) {
  Result<std::vector<std::string>> monitors = monitors_to_dial(setup.config.get("mon_host"));
  if (!monitors) {
    return monitors.error();
  }
  std::unique_ptr<MonitorSession> session(
      new MonitorSession(setup, credentials, *std::move(monitors)));
  if (Error error = session->start_messenger(setup)) {
    return error;
  }
  return session;
}

MonitorSession::MonitorSession(const MonitorSetup& setup, Credentials& credentials,
                               std::vector<std::string> monitors)
    : credentials_(credentials),
      log_(setup.log),
      answer_timeout_(setup.config.get_duration("ms_mon_heartbeat_timeout")),
      hunt_(std::move(monitors),
            {setup.config.get_duration("ms_mon_login_timeout"),
             setup.config.get_duration("ms_initial_backoff"),
             setup.config.get_duration("ms_max_backoff")},
            std::random_device()()),
      renewal_(credentials, setup.keyring, setup.auth_name, setup.needs_rotating_keys) {}

Error MonitorSession::start_messenger(const MonitorSetup& setup) {
  Result<std::unique_ptr<Messenger>> messenger = Messenger::create(
      {.name = setup.name,
       .config = config_towards_monitors(setup.config),
       .log =
           [log = log_](LogLevel level, std::string_view line) {
             log.write(level == LogLevel::error ? level : LogLevel::debug,
                       fmt::format("monitor client: {}", line));
           },
       .network = setup.network,
       .workers = setup.workers,
       .auth_name = setup.auth_name,
       .auth_methods = {make_cephx_method(setup.keyring, [this] { return plan_.get(); })}});
  if (!messenger) {
    return messenger.error();
  }
  messenger_ = *std::move(messenger);
  messenger_->add_dispatcher_tail(*this);
  if (Error error = messenger_->start()) {
    return error;
  }
  strand_ = messenger_->loopback();
  strand_->post([this] { advance(); });
  return {};
}

// Coming to the session's worker.

bool MonitorSession::submit(MonitorRequest& request) {
  const auto shared = std::make_shared<MonitorRequest>(std::move(request));
  const bool posted = strand_->post([this, shared] {
    accept(std::move(*shared));
    advance();
  });
  if (!posted) {
    request = std::move(*shared);
  }
  return posted;
}

void MonitorSession::cancel(uint64_t id) {
  strand_->post([this, id] {
    if (connection_) {
      connection_->withdraw(id);
    }
    requests_.complete(id,
                       {.error = {Errc::cancelled, "the request to the monitors was cancelled"}});
  });
}

void MonitorSession::post_for(const ConnectionRef& connection, Task task) {
  strand_->post([this, connection, task = std::move(task)] {
    if (connection != connection_) {
      return;
    }
    try {
      task();
    } catch (const std::bad_alloc&) {
      pause_after_shortage();
    }
    advance();
  });
}

bool MonitorSession::ms_dispatch(MessagePtr& message) {
  const ConnectionRef connection = message->connection();
  post_for(connection, [this, message = std::move(message)] { on_message(*message); });
  return true;
}

void MonitorSession::ms_handle_connect(const ConnectionRef& connection) {
  post_for(connection, [this] { on_connected(); });
}

void MonitorSession::ms_handle_reset(const ConnectionRef& connection, const Error& reason) {
  post_for(connection, [this, reason] { on_lost(reason); });
}

void MonitorSession::ms_handle_refused(const ConnectionRef& connection, const Error& reason) {
  ms_handle_reset(connection, reason);
}

void MonitorSession::ms_handle_fast_close(const ConnectionRef& connection, const Error& reason) {
  if (connection == strand_) {
    phase_ = Phase::closed;
    connection_.reset();
    const Error error(Errc::closed, reason.code() == Errc::closed
                                        ? "the messenger has been shut down"
                                        : reason.message());
    publish(error);
    requests_.complete_all(std::nullopt, error);
  }
}

// Finding a monitor.

void MonitorSession::dial_next() {
  if (std::optional<std::string> monitor = hunt_.next()) {
    monitor_ = *std::move(monitor);
    return dial(true);
  }
  const Error error = hunt_.failures();
  phase_ = Phase::pausing;
  since_ = strand_->now();
  pause_ = hunt_.back_off();
  round_wanted_ = false;
  publish(error);
  last_round_ = error;
  // Those who wait are told themselves.
  if (requests_.most_urgent() == nullptr &&
      std::exchange(last_warning_, error.message()) != error.message()) {
    log_.write(LogLevel::warning, error.message());
  }
  // A handshake has other things to try, while a command may as well wait for a monitor to return.
  requests_.complete_all(
      error.code() == Errc::permission_denied ? std::nullopt : std::optional(Kind::renewal), error);
}

void MonitorSession::dial(bool keep_global_id) {
  phase_ = Phase::logging_in;
  handshake_login_ = std::make_shared<Latest<std::optional<Login>>>();
  LoginPlan plan{
      .services = kTicketServices,
      .earlier = keep_global_id ? credentials_.login.get() : nullptr,
      .on_login = [result = handshake_login_](Login login) { result->set(std::move(login)); }};

  plan_.set(std::move(plan));

  // A name may stand for several monitors, of which the first two may be frozen.
  const Duration patience = hunt_.patience();
  const Duration deadline = Address::parse(monitor_) ? patience : 3 * patience;
  static_cast<void>(messenger_->set_option("ms_connection_ready_timeout",
                                           fmt::format("{:.3f}", in_seconds(patience))));
  // All on one worker, so that an abandoned handshake ends before the next begins.
  connection_ = messenger_->connect_to(EntityType::mon, monitor_,
                                       {.deadline = deadline, .anonymous = true, .worker = 0});
  if (connection_->state() == ConnectionState::closed) {  // No event need follow.
    ms_handle_reset(connection_, connection_->last_error());
  }
}

void MonitorSession::on_connected() {
  // Only now has the handshake's signature shown that the login is no replay.
  std::optional<Login> login = handshake_login_->get();
  if (phase_ != Phase::logging_in || !login) {
    return on_lost({Errc::protocol_error, "it did not log us in"});
  }
  if (const auto earlier = credentials_.login.get();
      earlier && earlier->global_id != login->global_id) {
    log_.write(LogLevel::warning,
               fmt::format("the monitors no longer know the global id {}, and have given us {}",
                           earlier->global_id, login->global_id));
  }
  phase_ = Phase::awaiting_map;
  since_ = strand_->now();
  static_cast<void>(connection_->send_message(make_map_subscription()));
  follow(renewal_.on_login(*std::move(login)));
}

void MonitorSession::on_lost(const Error& reason) {
  std::exchange(connection_, nullptr)->mark_down();
  renewal_.abandon();
  if (phase_ == Phase::logging_in && reason.code() == Errc::permission_denied &&
      plan_.get().earlier) {
    return dial(false);  // Our old ticket may be what it refuses.
  }
  Error cause = reason;
  if (reason.code() == Errc::timed_out && phase_ != Phase::logging_in) {
    cause = {Errc::timed_out, fmt::format("it has not answered for {} s (ms_mon_heartbeat_timeout)",
                                          in_seconds(answer_timeout_))};
  }
  if (phase_ == Phase::ready && strand_->now() - ready_at_ >= kMoment) {
    log_.write(LogLevel::info, fmt::format("lost the monitor {}: {}", monitor_, cause.message()));
    last_warning_.clear();
    last_round_ = {};
    hunt_.on_success();
    hunt_.begin_round(monitor_);
  } else {
    hunt_.on_failure(monitor_, cause);
  }
  phase_ = Phase::logging_in;
  publish(cause);
  dial_next();
}

/// Any step may have been cut short, so all begins again.
void MonitorSession::pause_after_shortage() {
  if (const ConnectionRef connection = std::exchange(connection_, nullptr)) {
    connection->mark_down();
  }
  renewal_.abandon();
  phase_ = Phase::pausing;
  since_ = strand_->now();
  pause_ = kMoment;
  publish({Errc::no_resources, "out of memory"});
}

// With a monitor.

void MonitorSession::on_message(Message& message) {
  const Buffer front = message.front.contiguous();
  if (message.type == kMonitorMapType) {
    const Result<MonitorMap> map = decode_monitor_map(front.bytes());
    map ? on_map(*map) : on_lost(map.error());
  } else if (message.type == kAuthReplyType && renewal_.is_under_way()) {
    follow(renewal_.on_reply(front.bytes()));
  } else if (const MonitorRequest* request = requests_.find(message.tid);
             message.type == kCommandReplyType && request != nullptr &&
             request->kind == Kind::command) {
    message.release_throttle();
    MonitorReply reply = decode_command_reply(front.bytes());
    reply.output = std::move(message.data);
    requests_.complete(message.tid, std::move(reply));
  }
}

void MonitorSession::on_map(const MonitorMap& map) {
  // A new map is how newer monitors tell that they have replaced all rotating keys.
  if (phase_ == Phase::ready && map.epoch != map_.epoch) {
    renewal_.hasten(strand_->now());
  }
  map_ = map;
  hunt_.learn(map.addresses);
  if (std::exchange(phase_, Phase::ready) == Phase::ready) {
    return;
  }
  ready_at_ = strand_->now();
  publish({});
  log_.write(LogLevel::info, "logged in to the monitor " + monitor_);
  for (const uint64_t id : requests_.ids(Kind::command)) {
    send_command(*requests_.find(id));
  }
  if (!renewal_.is_under_way()) {
    requests_.complete_all(Kind::login, {});
  }
}

void MonitorSession::follow(Renewal::Step step) {
  if (!step) {
    return on_lost(step.error());
  }
  if (*step) {
    since_ = strand_->now();
    (*step)->priority = kPriorityHighest;  // No queue of commands is too full for it.
    static_cast<void>(connection_->send_message(*std::move(step)));
    return;
  }
  renewal_wanted_ = false;
  requests_.complete_all(Kind::renewal, {});
  if (phase_ == Phase::ready) {
    requests_.complete_all(Kind::login, {});
  }
}

void MonitorSession::publish(const Error& last_error) {
  const std::shared_ptr<const Login> login = credentials_.login.get();
  credentials_.status.set({.global_id = login ? login->global_id : 0,
                           .fsid = map_.fsid,
                           .monitor_addresses = phase_ == Phase::ready
                                                    ? connection_->info().peer_addresses
                                                    : AddressList(),
                           .last_error = last_error});
}

// Requests.

void MonitorSession::accept(MonitorRequest request) {
  const TimePoint now = strand_->now();
  request.deadline =
      now + std::clamp(request.options.timeout, Duration::zero(), TimePoint::max() - now);
  const MonitorRequest& added = requests_.add(std::move(request));
  round_wanted_ = true;
  if (requests_.count(added.kind) > kMostRequestsOfAKind) {
    requests_.complete(
        added.id,
        {.error = {Errc::queue_full, fmt::format("{} requests are waiting for a monitor already",
                                                 kMostRequestsOfAKind)}});
  } else if (added.kind == Kind::renewal) {
    renewal_wanted_ = true;
  } else if (phase_ == Phase::ready && added.kind == Kind::command) {
    send_command(added);
  } else if (phase_ == Phase::ready && !renewal_.is_under_way()) {
    requests_.complete(added.id, {});
  }
}

void MonitorSession::send_command(const MonitorRequest& request) {
  MessagePtr message = make_command(map_.fsid, request.json);
  message->tid = request.id;
  message->data = request.options.input;
  const SendResult sent = connection_->send_message(
      std::move(message), {.expires_at = request.deadline, .tag = request.id});
  if (!sent && sent.error.code() != Errc::closed) {
    requests_.complete(request.id, {.error = sent.error});
  }
}

Error MonitorSession::timeout_of(const MonitorRequest& request) const {
  const double seconds = in_seconds(request.options.timeout);
  const std::string silent = fmt::format("the monitor {} has not answered", monitor_);
  if (phase_ == Phase::ready) {
    return {Errc::timed_out, fmt::format("{} within {} s", silent, seconds)};
  }
  // The round that is under way may not have got far.
  const Error earlier = hunt_.failures();
  const std::string& cause = last_round_ ? last_round_.message()
                             : earlier   ? earlier.message()
                                         : silent;
  return {Errc::timed_out, fmt::format("no monitor has answered within {} s: {}", seconds, cause)};
}

// Time.

TimePoint MonitorSession::next_step_at() const {
  if (phase_ == Phase::pausing) {
    return since_ + (round_wanted_ ? std::min(pause_, kMoment) : pause_);
  }
  if (phase_ == Phase::logging_in || phase_ == Phase::closed) {
    return TimePoint::max();
  }
  if (phase_ == Phase::awaiting_map || renewal_.is_under_way()) {
    return since_ + answer_timeout_;
  }
  return renewal_wanted_ ? renewal_.allowed_at() : renewal_.due_at();
}

void MonitorSession::take_step() {
  if (phase_ == Phase::pausing) {
    hunt_.begin_round();
    dial_next();
  } else if (phase_ == Phase::awaiting_map || renewal_.is_under_way()) {
    on_lost({Errc::timed_out, {}});
  } else {
    follow(renewal_.begin(strand_->now()));
  }
}

void MonitorSession::advance() {
  const TimePoint now = strand_->now();
  const MonitorRequest* urgent = nullptr;
  while ((urgent = requests_.most_urgent()) != nullptr && urgent->deadline <= now) {
    requests_.complete(urgent->id, {.error = timeout_of(*urgent)});
  }
  if (next_step_at() <= now) {
    take_step();
  }
  urgent = requests_.most_urgent();
  const TimePoint next =
      std::min(next_step_at(), urgent != nullptr ? urgent->deadline : TimePoint::max());
  if (next < (alarms_.empty() ? TimePoint::max() : *alarms_.begin())) {
    alarms_.insert(next);
    strand_->post_after(next - now, [this, next] {
      alarms_.erase(next);
      advance();
    });
  }
}

}  // namespace msgr::ceph
