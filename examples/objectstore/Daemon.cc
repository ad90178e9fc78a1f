#include "Daemon.h"

#include <iostream>
#include <sstream>

namespace objectstore {
namespace {

/// The throttles bound the memory of requests, from their header's arrival to their last copy.
msgr::Policy server_policy(const msgr::Config& config) {
  msgr::Policy policy = msgr::Policy::stateful_server();
  policy.throttle_bytes = config.get_uint("objectstore_request_bytes");
  policy.throttle_messages = 1024;
  // A little over one client's due, so that none can take it all.
  policy.connection_throttle_bytes = (kPiecesInFlight + 1) * kPieceBytes;
  policy.connection_throttle_messages = 256;
  return policy;
}

}  // namespace

msgr::OptionTable option_table() {
  using Type = msgr::Option::Type;
  msgr::OptionTable table;
  table
      .declare({{.name = "objectstore_request_bytes",
                 .type = Type::size,
                 .default_value = "32M",
                 .help = "The memory for the requests of all clients.",
                 .min = 1,
                 .reconfigurable = true},
                {.name = "objectstore_drain_timeout",
                 .type = Type::duration,
                 .default_value = "10",
                 .help = "How long a daemon may take to stop.",
                 .max = 3600,
                 .reconfigurable = true}})
      .check();
  return table;
}

Daemon::Daemon(DaemonOptions options)
    : options_(std::move(options)),
      store_(options_.folder),
      workers_(msgr::WorkerPool::create({.config = options_.config}).value()),
      public_(make_messenger(msgr::Network::public_network)),
      cluster_(make_messenger(msgr::Network::cluster_network)) {}

Daemon::~Daemon() {
  for (msgr::Messenger* messenger : {public_.get(), cluster_.get()}) {
    messenger->shutdown();
    messenger->wait();
  }
}

std::unique_ptr<msgr::Messenger> Daemon::make_messenger(msgr::Network network) const {
  return msgr::Messenger::create({.name = options_.name,
                                  .config = options_.config,
                                  .network = network,
                                  .workers = workers_})
      .value();
}

void Daemon::start() {
  cluster_->add_dispatcher_head(cluster_rpc_);
  options_.cluster_address ? start_as_replica() : start_as_primary();

  public_rpc_.on_fast<Read>(std::bind_front(&Daemon::read, this));
  public_rpc_.on_fast<Update>(std::bind_front(&Daemon::on_client_update, this));
  public_->add_dispatcher_head(public_rpc_);
  public_->add_dispatcher_tail(*this);
  public_
      ->add_admin_command(
          {"status", "Show the store's counters", [this](auto&) { return status(); }})
      .check();
  public_->set_default_policy(server_policy(options_.config));
  public_->bind(options_.public_address).check();
  public_->start().check();
  std::cout << "public " << msgr::to_string(public_->addresses()) << '\n' << std::flush;
}

msgr::Error Daemon::reconfigure(const msgr::Config& config) {
  const msgr::Error error = public_->reconfigure(config);
  return error ? error : cluster_->reconfigure(config);
}

void Daemon::ms_handle_config(const msgr::Config& config) {
  public_->set_throttles(msgr::EntityType::any, server_policy(config));
  if (options_.cluster_address) {
    cluster_->set_throttles(msgr::EntityType::any, server_policy(config));
  }
}

/// The clients first, since their updates need the replicas.
void Daemon::drain() {
  const msgr::TimePoint deadline = std::chrono::steady_clock::now() +
                                   public_->config().get_duration("objectstore_drain_timeout");
  for (msgr::Messenger* messenger : {public_.get(), cluster_.get()}) {
    messenger->drain(deadline - std::chrono::steady_clock::now());
    messenger->wait();
  }
}

void Daemon::start_as_primary() {
  cluster_->set_default_policy(msgr::Policy::lossless_client());
  cluster_->start().check();
  for (const std::string& address : options_.replicas) {
    const msgr::ConnectionRef replica = cluster_->connect_to(msgr::EntityType::osd, address);
    if (replica->last_error().code() == msgr::Errc::invalid_argument) {
      replica->last_error().check();
    }
    if (std::ranges::count(replicas_, replica, &msgr::Channel::connection) != 0) {
      throw std::runtime_error("the replica " + address + " is named twice");
    }
    // An update waits for a replica that is away, even if that restarts again and again.
    replicas_.push_back(
        cluster_rpc_.channel(replica, {.timeout = msgr::Duration::max(), .attempts = 100}));
  }
  for (const uint64_t upload : store_.uploads()) {
    submit({Update::Step::discard, "left over from a crash", upload}, {});
  }
}

void Daemon::start_as_replica() {
  cluster_rpc_.on_fast<Update>(std::bind_front(&Daemon::submit, this));
  cluster_->add_dispatcher_tail(only_daemons_);
  cluster_->set_default_policy(server_policy(options_.config));
  cluster_->bind(*options_.cluster_address).check();
  cluster_->start().check();
  std::cout << "cluster " << msgr::to_string(cluster_->addresses()) << '\n';
}

void Daemon::read(Read read, msgr::Responder<Piece> reply) {
  op_threads_.post(read.object, [this, read, reply = std::move(reply)]() mutable {
    msgr::Reply<Piece> piece;
    const msgr::Error error = attempt([&] { piece = store_.read(read, *public_); });
    error ? reply.fail(error) : reply(piece.body, std::move(piece.data));
  });
}

void Daemon::on_client_update(Update update, msgr::Responder<Done> reply) {
  if (options_.cluster_address) {
    reply.fail({msgr::Errc::application, "this is a replica; put to the primary"});
    return;
  }
  if (update.step == Update::Step::write && update.offset == 0) {
    // The connection lets go of its state when it ends, or when the client begins another upload.
    const Update discard{Update::Step::discard, update.object, update.upload};
    reply.connection()->set_user_state({nullptr, [this, discard](void*) { submit(discard, {}); }});
  }
  submit(std::move(update), std::move(reply));
}

/// Replicating from the object's own thread gives its updates one order on every disk.
void Daemon::submit(Update update, msgr::Responder<Done> reply) {
  const auto op = std::make_shared<Op>(std::move(update), std::move(reply), 1 + replicas_.size());
  op_threads_.post(op->update.object, [this, op] {
    replicate(op);
    op->finish_copy(attempt([&] { store_.apply(op->update, op->data, op->repeated); }));
  });
}

/// The calls share the buffer that the client's bytes arrived in. As they are idempotent, a replica
/// that restarts gets the unanswered ones again.
void Daemon::replicate(const std::shared_ptr<Op>& op) {
  for (size_t index = 0; index < replicas_.size(); ++index) {
    const auto finish = [this, op, index](const msgr::Result<msgr::Reply<Done>>& reply) {
      msgr::Error error = reply.error();
      if (error && error.code() != msgr::Errc::application) {  // A replica's own errors name it.
        error = {error.code(), "the replica " + options_.replicas[index] + ": " + error.message()};
      }
      op->finish_copy(error);
    };
    replicas_[index].call<Done>(op->update, op->data, {.idempotent = true}, finish);
  }
}

/// Turns the store's exception into an error for the caller.
msgr::Error Daemon::attempt(const msgr::Task& disk_work) const try {
  disk_work();
  return {};
} catch (const std::exception& failure) {
  return {msgr::Errc::application, options_.name.to_string() + ": " + failure.what()};
}

std::string Daemon::status() const {
  const msgr::MessengerStats clients = public_->stats();
  const msgr::MessengerStats peers = cluster_->stats();
  const auto throttled = [](const msgr::ConnectionRef& client) {
    return !client->stats().waiting_for.empty();
  };
  std::ostringstream line;
  line << "status throttled_clients=" << std::ranges::count_if(public_->connections(), throttled)
       << " public_received_bytes=" << clients.counters.bytes_received
       << " public_copied_bytes=" << clients.counters.copied_bytes
       << " cluster_sent_bytes=" << peers.counters.bytes_sent
       << " cluster_copied_bytes=" << peers.counters.copied_bytes
       << " reconnects=" << clients.counters.reconnects + peers.counters.reconnects
       << " replica_restarts=" << peers.counters.peer_restarts
       << " direct_bytes=" << store_.direct_bytes();
  return line.str();
}

msgr::Error Daemon::OnlyDaemons::ms_authorize(const msgr::ConnectionInfo& peer) {
  if (peer.peer_name.type != msgr::EntityType::osd) {
    return {msgr::Errc::permission_denied, "this is a cluster address; use the public one"};
  }
  return {};
}

}  // namespace objectstore
