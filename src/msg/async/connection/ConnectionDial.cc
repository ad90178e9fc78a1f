// How a connection dials, and what it does when it loses its socket.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "msg/async/address/PeerAddresses.h"
#include "msg/async/connection/AsyncConnection.h"

namespace msgr {
namespace {

using protocol::Recovery;
using protocol::Tag;

constexpr unsigned kMaxRequestsPerSocket = 32;
/// A peer that accepts and then hangs up at once is redialled with a pause after this many times.
constexpr unsigned kMaxFruitlessLinks = 8;

AddressList diallable(AddressList addresses) {
  std::erase_if(addresses, [](const Address& address) {
    return address.kind != Address::Kind::v2 || address.socket.port() == 0;
  });
  return addresses;
}

/// Delays a distant time by under 1%, onto a grid, so that idle connections wake their worker
/// together and not one by one.
TimePoint with_slack(TimePoint due, TimePoint now) {
  if (due - now < std::chrono::seconds(1)) {
    return due;
  }
  const Duration grid(std::bit_floor(static_cast<uint64_t>((due - now).count()) / 128));
  return due + (grid - due.time_since_epoch() % grid);
}

bool is_refusal(Errc code) {
  return code == Errc::refused || code == Errc::over_limit || code == Errc::missing_features ||
         code == Errc::wrong_peer;
}

bool is_plain_hang_up(Errc code) {
  return code == Errc::end_of_stream || code == Errc::connection_lost;
}

}  // namespace

AsyncConnection::Ref AsyncConnection::connect(const std::shared_ptr<MessengerCore>& core,
                                              EntityType type, AddressList addresses,
                                              const ConnectOptions& options) {
  const auto fail = [&](Error reason) {
    Ref closed = make_closed(core, type, addresses, std::move(reason));
    closed->log(core->stopping ? LogLevel::debug : LogLevel::warning,
                closed->last_error().message());
    return closed;
  };
  // A peer may claim any address, but a key proves its type.
  const auto of_that_type = [&](const Ref& found) {
    const EntityType actual = found->info().peer_name.type;
    if (type != EntityType::any && actual != EntityType::any && actual != type) {
      return fail({Errc::wrong_peer,
                   fmt::format("the peer at this address is of type {}, but was asked for as {}",
                               to_string(actual), to_string(type))});
    }
    if (options.deadline) {
      found->submit(
          [self = found.get(), deadline = *options.deadline] { self->set_deadline(deadline); });
    }
    return found;
  };
  if (const Ref existing = options.anonymous ? nullptr : core->connections.find(addresses)) {
    if (type == EntityType::client || type == EntityType::any ||
        existing->info().peer_name.type != EntityType::client) {
      return of_that_type(existing);
    }
    core->connections.hide(existing->id_);  // A client does not get to keep a daemon's address.
  }
  PeerRules rules = core->policies.get(type);
  if (options.anonymous) {
    rules.policy.lossy = true;
    rules.policy.server = rules.policy.standby = rules.policy.resetcheck = false;
  }
  if (rules.policy.server) {
    return fail(
        {Errc::wrong_state, fmt::format("the policy for {} peers is a server's, which never dials; "
                                        "set_policy() a client's or a peer's for them",
                                        to_string(type))});
  }
  if (diallable(addresses).empty()) {
    return fail(
        {Errc::invalid_argument, "there is nothing to dial: that takes a v2 address with a port"});
  }

  ConnectionInfo info;
  info.peer_name.type = type;
  info.peer_addresses = addresses;
  const auto made = std::make_shared<AsyncConnection>(core, core->next_slot(), std::move(info));
  made->made_here_ = true;
  made->dialling_.options = options;
  made->dialling_.owed = options.deadline.has_value();
  Result<Ref> listed = made->enlist(rules, options.anonymous ? AddressList() : addresses, SIZE_MAX);
  if (!listed) {
    return fail(listed.error());
  }
  if (*listed == made) {
    made->submit([self = made.get()] {
      if (self->phase_ == Phase::fresh && !self->marked_down()) {
        self->begin_dialling();
      }
    });
  }
  return of_that_type(*listed);
}

bool AsyncConnection::can_dial() const {
  return !session_.policy().server && !diallable(info().peer_addresses).empty();
}

bool AsyncConnection::has_work() const {
  // A refused message is work too, since only a socket opens the overdraft to it.
  return !sender_.empty() || send_account_.awaits_room() || keepalive_wanted_ || dialling_.owed ||
         !awaiting_socket_.empty();
}

/// It can only bring the end of a dial that is under way nearer, so asking again does not put it
/// off.
void AsyncConnection::set_deadline(Duration deadline) {
  dialling_.options.deadline = deadline;
  if (phase_ == Phase::dialling || phase_ == Phase::backing_off) {
    const TimePoint now = worker().now();
    dialling_.owed = true;
    dialling_.give_up_at =
        std::min(dialling_.give_up_at, now + std::min(deadline, TimePoint::max() - now));
    set_timer(std::min(timer_due_, dialling_.give_up_at));
  }
}

void AsyncConnection::begin_dialling(Duration pause) {
  if (const std::optional<Duration>& deadline = dialling_.options.deadline) {
    const TimePoint now = worker().now();
    dialling_.give_up_at = now + std::min(*deadline, TimePoint::max() - now);
  }
  if (pause == Duration::zero()) {
    dial();
  } else {
    back_off(pause);
  }
}

void AsyncConnection::dial() {
  const ConnectionInfo peer = info();
  const AddressList targets = diallable(peer.peer_addresses);
  // The address that worked is tried first; each failure moves on to the next.
  auto target = std::ranges::find(targets, dialling_.target);
  if (target != targets.end() && dialling_.failures > 0) {
    ++target;
  }
  dialling_.target = target == targets.end() ? targets.front() : *target;
  dialling_.requests = 0;

  DialOptions options{.peer = dialling_.target.socket,
                      .source = dialling_.options.source,
                      .daemon = core_->name.type != EntityType::client};
  if (!options.source && core_->settings.bind_before_connect) {
    options.source = core_->addresses.source(options.peer);
  }
  set_phase(Phase::dialling);
  set_timer(std::min(worker().now() + core_->settings.ready_timeout, dialling_.give_up_at));
  link_ = Link::start(activity_, *slot_, core_->stack->connect(worker(), options),
                      Link::Target{dialling_.target, peer.peer_name.type}, *this);
}

/// For a peer that was dialled as `any`, once it has shown its type.
void AsyncConnection::set_peer_type(EntityType type) {
  if (const PeerRules rules = core_->policies.get(type);
      !rules.policy.server && !dialling_.options.anonymous) {
    set_rules(rules);
  }
  const std::lock_guard lock(published_mutex_);
  info_.peer_name.type = type;
}

void AsyncConnection::on_authenticated() {
  if (info().peer_name.type == EntityType::any) {
    set_peer_type(link_->greeting().peer_type);
  }
  if (const Error error = check_owner(link_->info())) {
    // The address's holder has another name. Only an owner whose key we hold may yet return.
    owner_name_ && core_->auth->has_lost_key(*owner_name_) ? give_up(error) : fault(error);
    return;
  }
  send_request();
}

void AsyncConnection::send_request() {
  // The close may wait behind this turn while a successor dials from another worker. Taking the
  // number first makes any request that still goes out the older one, which the peer drops.
  const uint64_t global_seq = core_->tick();
  if (marked_down()) {
    return;
  }
  if (++dialling_.requests > kMaxRequestsPerSocket) {
    fault({Errc::protocol_error, "the peer keeps asking for another try"});
    return;
  }
  const SocketInfo socket = link_->socket().info();
  const SocketAddress seen =
      core_->settings.learn_addr_from_peer ? link_->greeting().seen_as.socket : SocketAddress();
  own_addresses_ = core_->addresses.introduce({socket.local, socket.peer}, seen, own_addresses_);
  AddressList own = own_addresses_;
  if (dialling_.options.anonymous) {
    // Under the messenger's own address it would displace the named connection at the peer.
    while (dialling_.anonymous_nonce == 0) {
      dialling_.anonymous_nonce = static_cast<uint32_t>(worker().random());
    }
    own = {{own.front().socket.with_port(0), dialling_.anonymous_nonce, Address::Kind::any}};
  }
  const protocol::Identity identity{.number = core_->name.number,
                                    .features_supported = session_.policy().features_supported,
                                    .features_required = session_.policy().features_required};
  const protocol::Request request = session_.make_request(
      {std::move(own), dialling_.target, identity}, global_seq, worker().random());
  socket_id_ = socket_id_of(request);
  std::visit([this](const auto& frame) { protocol::write(link_->writer(), frame); }, request);
  link_->flush_soon();
}

Error AsyncConnection::on_answer(Tag tag, Bytes payload) {
  using namespace protocol;
  if (!session_.expects(tag)) {
    return unexpected_frame(tag);
  }
  switch (tag) {
    case Tag::server_ident:
      return with_frame<ServerIdent>(
          payload, [this](const ServerIdent& ident) { return on_server_ident(ident); });
    case Tag::missing_features:
      return with_frame<MissingFeatures>(payload, [](const MissingFeatures& missing) {
        return Error(
            Errc::missing_features,
            fmt::format(
                "the peer requires the features {:#x}, which Policy::features_supported lacks",
                missing.value));
      });
    case Tag::reconnect_ok:
      return with_frame<ReconnectOk>(payload, [this](const ReconnectOk& ok) {
        session_.on_reconnect_ok();
        sender_.on_ack(ok.value);
        become_ready(info(), true);
      });
    case Tag::reset:
      return with_frame<Reset>(payload, [this](const Reset& reset) {
        if (session_.on_reset()) {
          on_peer_restarted(reset.value || session_.policy().resetcheck);
        }
        send_request();
      });
    case Tag::retry:
      return with_frame<Retry>(payload, [this](const Retry& retry) {
        session_.on_retry(retry.value);
        send_request();
      });
    case Tag::retry_global:
      return with_frame<RetryGlobal>(payload, [this](const RetryGlobal& retry) {
        session_.on_retry_global(retry.value);
        send_request();
      });
    default:
      fault({Errc::connection_lost, "the peer is dialling too, and its dial wins"}, true);
      return {};
  }
}

Error AsyncConnection::on_server_ident(const protocol::ServerIdent& ident) {
  if (std::ranges::find(ident.addresses, dialling_.target) == ident.addresses.end()) {
    return {Errc::wrong_peer, "the peer that answered calls itself " + to_string(ident.addresses)};
  }
  session_.on_server_ident(ident.identity, core_->tick());
  const SocketInfo socket = link_->socket().info();
  ConnectionInfo peer;
  peer.peer_name.number = ident.identity.number;
  peer.peer_addresses =
      addresses_of_acceptor(ident.addresses, dialling_.target, {socket.local, socket.peer});
  core_->connections.add_session(id_, peer.peer_addresses, session_.cookies());
  peer.features = session_.policy().features_supported & ident.identity.features_supported;
  become_ready(peer, false);
  return {};
}

Error AsyncConnection::on_goodbye(const protocol::Goodbye& goodbye) {
  Error reason = goodbye.to_error();
  if (reason.code() != Errc::too_large && reason.code() != Errc::permission_denied) {
    return reason;
  }
  give_up(reason);
  return {};
}

void AsyncConnection::on_peer_restarted(bool discard_queue) {
  count(&Counters::peer_restarts, 1);
  log(LogLevel::info, "the peer has restarted, or dropped its end of the session");
  receiver_.flush();
  session_id_ = core_->tick();
  notify([](Dispatcher& to, const ConnectionRef& self) { to.ms_handle_remote_reset(self); },
         std::exchange(restart_is_latest_news_, true) ? Droppable::yes : Droppable::no);
  if ((discard_queue ? sender_.discard_all() : sender_.discard_tied()) && closing_.after_flush) {
    closing_.lost = {Errc::peer_restarted,
                     "the peer restarted before it had acknowledged everything"};
  }
}

// Faults.

void AsyncConnection::on_link_failed(const Error& reason, bool hopeless) {
  // A banner has no checksum, so what it says may be an accident on the way. It cannot end a
  // session, and ends a lossless dial only by saying the same twice.
  if (hopeless && !session_.lossy() && !link_->has_read_a_frame()) {
    hopeless = !owner_name_ && dialling_.failures > 0 && last_error().message() == reason.message();
  }
  if (hopeless || (reason.code() == Errc::no_device && session_.lossy())) {
    give_up(reason);
  } else {
    fault(reason);
  }
}

void AsyncConnection::give_up(const Error& reason) {
  count(&Counters::faults, 1);
  log(LogLevel::warning, reason.message());
  reset(reason);
}

void AsyncConnection::on_better_path() {
  if (phase_ == Phase::ready && !disposable_) {
    dialling_.owed = true;
    dialling_.fruitless_links = 0;
    fault({Errc::connection_lost, "reconnecting, since a faster path is available"});
  }
}

void AsyncConnection::drop_link(const Error& reason) {
  if (const std::shared_ptr<RemoteAccess> remote = std::move(remote_)) {
    remote->end(reason);
  }
  link_.reset();
  receiver_.abandon();
  receiver_.flush();
  sender_.requeue();
  signals_ = {};
  send_stalled_ = false;
}

/// What the link has encoded still goes out, so it counts as written.
void AsyncConnection::send_link_away(const Error& reason) {
  log(LogLevel::warning, reason.message());
  sender_.on_written(UINT64_MAX, false);
  Greeter::dismiss(*core_, *slot_, std::move(link_), reason);
}

void AsyncConnection::fault(const Error& reason, bool told_to_wait) {
  const bool was_ready = phase_ == Phase::ready || phase_ == Phase::adopting;
  drop_link(reason);
  const bool routine = is_plain_hang_up(reason.code()) && (was_ready || told_to_wait);
  const bool repeated = dialling_.failures > 0 && last_error().message() == reason.message();
  log(routine || repeated ? LogLevel::info : LogLevel::warning, reason.message());
  {
    // Whoever sees the count or the reason finds the other too.
    const std::lock_guard lock(published_mutex_);
    count(&Counters::faults, 1);
    if (state_ != ConnectionState::closed) {
      last_error_ = reason;
    }
  }
  if (!was_ready && is_refusal(reason.code())) {
    notify([reason](Dispatcher& to, const ConnectionRef& self) {
      to.ms_handle_refused(self, reason);
    });
  }

  const Recovery recovery = session_.on_fault({was_ready, has_work(), told_to_wait, can_dial()});
  if (recovery == Recovery::close || disposable_ || marked_down()) {
    reset(reason);
  } else if (recovery == Recovery::standby) {
    stand_by();
  } else if (recovery == Recovery::redial) {
    begin_dialling(++dialling_.fruitless_links > kMaxFruitlessLinks
                       ? core_->settings.initial_backoff
                       : Duration());
  } else {
    const MessengerSettings& settings = core_->settings;
    ++dialling_.failures;
    dialling_.owed |= told_to_wait;
    dialling_.backoff =
        std::min(std::max(2 * dialling_.backoff, settings.initial_backoff), settings.max_backoff);
    back_off(told_to_wait ? settings.max_backoff : dialling_.backoff);
  }
}

/// The jitter keeps the peers of a daemon that returns from arriving all at once.
void AsyncConnection::back_off(Duration longest) {
  const auto quarter = static_cast<uint64_t>(longest.count() / 4);
  const Duration wait = longest - Duration(worker().random() % (quarter + 1));
  set_phase(Phase::backing_off);
  set_timer(std::min(worker().now() + wait, dialling_.give_up_at));
}

void AsyncConnection::stand_by() {
  const MessengerSettings& settings = core_->settings;
  // First, so that a session that is seen in standby has its place in the order of eviction.
  const Ref oldest = core_->connections.enter_standby(id_, settings.max_standby_sessions);
  set_phase(Phase::standby);
  standby_until_ = settings.standby_timeout == Duration::zero()
                       ? TimePoint::max()
                       : worker().now() + settings.standby_timeout;
  set_standby_timer();
  if (oldest) {
    oldest->submit([evicted = oldest.get()] {
      if (evicted->phase_ == Phase::standby) {
        evicted->reset(
            {Errc::over_limit, "too many sessions are in standby (ms_max_standby_sessions)"});
      }
    });
  }
}

void AsyncConnection::set_standby_timer() {
  set_timer(sender_.empty()
                ? standby_until_
                : std::min(standby_until_, worker().now() + core_->settings.ready_timeout));
}

void AsyncConnection::check_standby() {
  if (worker().now() >= standby_until_) {
    reset({Errc::timed_out, "the session has been in standby for too long (ms_standby_timeout)"});
  } else if (holds_wanted_room(false)) {
    // Or a few peers that never return would keep the others from being answered.
    reset({Errc::over_limit,
           "the peer is away, and its queued messages take room that is needed "
           "(ms_total_send_queue_bytes)"});
  } else {
    set_standby_timer();
  }
}

void AsyncConnection::set_timer(TimePoint due) {
  timer_due_ = due;
  if (due == TimePoint::max()) {
    timer_.reset();
    return;
  }
  if (!timer_) {
    timer_ = worker().make_timer([this] { on_timer(); });
  }
  timer_->set(phase_ == Phase::ready ? with_slack(due, worker().now()) : due);
}

void AsyncConnection::on_timer() {
  if (phase_ == Phase::ready) {
    check_liveness();
  } else if (phase_ == Phase::standby) {
    check_standby();
  } else if (worker().now() >= dialling_.give_up_at) {
    const Error cause = last_error();
    give_up({Errc::timed_out, "no connection within the deadline: " +
                                  (cause ? cause.message() : "the peer has not answered")});
  } else if (phase_ == Phase::dialling) {
    fault({Errc::timed_out,
           "the peer did not finish the handshake in time (ms_connection_ready_timeout)"});
  } else {
    dial();
  }
}

}  // namespace msgr
