#include "msg/async/Reconfigurer.h"

#include <fmt/format.h>

#include <boost/scope_exit.hpp>

#include "msg/async/connection/AsyncConnection.h"
#include "msg/internal/ConfiguredLogger.h"

namespace msgr {
namespace {

/// By value, so that `1M` is `1024K`.
bool differs(const Option& option, const Config& one, const Config& other) {
  const auto by = [&](auto get) { return (one.*get)(option.name) != (other.*get)(option.name); };
  switch (option.type) {
    case Option::Type::boolean:
      return by(&Config::get_bool);
    case Option::Type::integer:
    case Option::Type::size:
      return by(&Config::get_uint);
    case Option::Type::duration:
      return by(&Config::get_duration);
    case Option::Type::real:
      return by(&Config::get_real);
    case Option::Type::text:
      break;
  }
  return by(&Config::get);
}

/// The names of the options that `wanted` changes.
Result<std::vector<std::string_view>> allowed_changes(const Config& present, const Config& wanted) {
  std::vector<std::string_view> changed;
  std::vector<std::string_view> fixed;
  for (const Option& option : present.option_table().options()) {
    const Option* same = wanted.option_table().find(option.name);
    if (same == nullptr || same->type != option.type) {
      return Error(Errc::invalid_argument,
                   fmt::format("nothing was changed: the new Config lacks the declared option {}; "
                               "load it with the same OptionTable",
                               option.name));
    }
    if (differs(option, present, wanted)) {
      (option.reconfigurable ? changed : fixed).push_back(same->name);
    }
  }
  if (!fixed.empty()) {
    return Error(Errc::not_supported,
                 fmt::format("nothing was changed: {} can be changed only by a restart",
                             fmt::join(fixed, ", ")));
  }
  return changed;
}

void set_message_logging(MessengerCore& core, const Config& config) {
  for (WorkerSlot& slot : core.slots) {
    slot.logs_messages = config.get_bool("ms_log_messages") && core.log.enabled(LogLevel::debug);
  }
}

}  // namespace

Reconfigurer::Reconfigurer(MessengerCore& core, std::mutex& stage_mutex)
    : core_(core), stage_mutex_(stage_mutex), config_(core.settings.at_creation) {
  set_message_logging(core_, config_);
}

Config Reconfigurer::config() const {
  const std::lock_guard lock(config_mutex_);
  return config_;
}

Error Reconfigurer::change(const std::function<Error(Config&)>& edit) {
  if (core_.fork_guard->in_child()) {
    return ForkGuard::error();
  }
  if (changing_on_ == std::this_thread::get_id()) {
    return {Errc::wrong_state,
            "options cannot be changed from ms_check_config() or ms_handle_config()"};
  }
  const std::lock_guard lock(change_mutex_);
  changing_on_ = std::this_thread::get_id();
  BOOST_SCOPE_EXIT_ALL(this) { changing_on_ = std::thread::id(); };
  Config wanted = config();
  const Error error = edit(wanted);
  return error ? error : check_and_apply(wanted);
}

Error Reconfigurer::check_and_apply(const Config& wanted) {
  const Config present = config();
  const Result<std::vector<std::string_view>> changed = allowed_changes(present, wanted);
  if (!changed) {
    return changed.error();
  }
  std::unique_lock stage(stage_mutex_);
  if (core_.stopping) {
    return {Errc::closed, "the messenger has been shut down"};
  }
  const std::shared_ptr<Activity> dispatchers_stay = core_.activity.lock();
  const std::vector<Dispatcher*> dispatchers = core_.dispatchers;
  stage.unlock();

  for (Dispatcher* dispatcher : dispatchers) {
    if (const Error error = dispatcher->ms_check_config(wanted)) {
      return {error.code(), "nothing was changed: " + error.message()};
    }
  }
  apply(wanted);
  if (!changed->empty()) {
    // Not the values, since one of the application's may be a secret.
    core_.log.write(LogLevel::info, fmt::format("changed {}", fmt::join(*changed, ", ")));
  }
  for (Dispatcher* dispatcher : dispatchers) {
    dispatcher->ms_handle_config(wanted);
  }
  return {};
}

void Reconfigurer::apply(const Config& config) {
  {
    const std::lock_guard lock(config_mutex_);
    config_ = config;
  }
  core_.log.set_threshold(log_level_of(config));
  set_message_logging(core_, config);
  MessengerSettings& settings = core_.settings;
  settings.update(config);
  core_.reconfigured_at = core_.tick();
  core_.dispatch_queue->set_limit(settings.dispatch_throttle_bytes);
  core_.send_budget.set_limit(settings.total_send_queue_bytes);
  core_.ordinary_receive_budget.set_limits(settings.receive_budget_bytes / 2, 0);
  core_.huge_receive_budget.set_limits(settings.receive_budget_bytes / 2, 0);
  for (const AsyncConnection::Ref& connection : core_.connections.all()) {
    connection->take_settings();
  }

  const auto limits = HandshakeLimit::Limits::from(config, core_.slots.size());
  const std::lock_guard stage(stage_mutex_);
  for (WorkerSlot& slot : core_.slots) {
    Task set = [&slot, limits, activity = core_.activity.lock()] {
      slot.handshake_limit->set_limits(limits);
    };
    if (!core_.started) {
      set();
    } else if (!core_.stopping) {
      slot.worker->post(std::move(set));
    }
  }
}

void Reconfigurer::set_throttles(EntityType peer, const Policy& limits) {
  if (core_.fork_guard->in_child()) {
    return;
  }
  core_.policies.set_throttles(peer, limits);
  for (const AsyncConnection::Ref& connection : core_.connections.all()) {
    connection->take_throttles(peer);
  }
}

}  // namespace msgr
