#include "Daemon.h"

#include <iostream>
#include <sstream>

namespace objectstore {
namespace {

/// The throttles bound the memory of requests, from their header's arrival to their last copy.
msgr::Policy server_policy() {
  msgr::Policy policy = msgr::Policy::stateful_server();
  policy.throttle_bytes = 8 * kPieceBytes;
  policy.throttle_messages = 1024;
  // A little over one client's due, so that none can take it all.
  policy.connection_throttle_bytes = (kPiecesInFlight + 1) * kPieceBytes;
  policy.connection_throttle_messages = 256;
  return policy;
}

}  // namespace

Daemon::Daemon(DaemonOptions options)
    : options_(std::move(options)),
      store_(options_.folder),
      workers_(msgr::WorkerPool::create({.config = options_.config}).value()),
      public_(make_messenger(msgr::Network::public_network)),
      cluster_(make_messenger(msgr::Network::cluster_network)),
      replicas_(*cluster_, options_.replicas) {
  from_clients_.on_fast<Read>(std::bind_front(&Daemon::read, this));
  from_clients_.on_fast<Update>(std::bind_front(&Daemon::on_client_update, this));
  from_primary_.on_fast<Update>(std::bind_front(&Daemon::submit, this));
}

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
  if (options_.cluster_address) {
    cluster_->set_default_policy(server_policy());
    cluster_->add_dispatcher_tail(from_primary_);
    cluster_->bind(*options_.cluster_address).check();
    cluster_->start().check();
    std::cout << "cluster " << msgr::to_string(cluster_->addresses()) << '\n';
  } else {
    // This policy redials even with nothing to send, and so finds a replica that owes replies.
    cluster_->set_default_policy(msgr::Policy::lossless_client());
    cluster_->add_dispatcher_tail(replicas_);
    cluster_->start().check();
    for (const uint64_t upload : store_.uploads()) {
      submit({Update::Step::discard, "left over from a crash", upload}, nullptr);
    }
  }
  public_->set_default_policy(server_policy());
  public_->add_dispatcher_tail(from_clients_);
  public_->bind(options_.public_address).check();
  public_->start().check();
  std::cout << "public " << msgr::to_string(public_->addresses()) << '\n' << std::flush;
}

void Daemon::on_client_update(Update update, msgr::MessagePtr request) {
  if (options_.cluster_address) {
    answer(*request, msgr::make_message(Reply{"this is a replica; put to the primary"}));
    return;
  }
  if (update.step == Update::Step::write && update.offset == 0) {
    // The connection lets go of its state when it ends, or when the client begins another upload.
    const Update discard{Update::Step::discard, update.object, update.upload};
    request->connection()->set_user_state(
        {nullptr, [this, discard](void*) { submit(discard, nullptr); }});
  }
  submit(std::move(update), std::move(request));
}

/// Forwarding from the object's own thread gives its updates one order on every disk.
void Daemon::submit(Update update, msgr::MessagePtr request) {
  const auto op = std::make_shared<Op>(std::move(update), std::move(request), 1 + replicas_.size());
  op_threads_.post(op->update().object, [this, op] {
    replicas_.forward(op);
    std::string error;
    try {
      store_.apply(op->update(), op->data());
    } catch (const std::exception& failure) {
      error = describe(failure);
    }
    op->finish_copy(error);
  });
}

void Daemon::read(const Read& read, msgr::MessagePtr request) {
  op_threads_.post(read.object, [this, read, request = std::move(request)] {
    try {
      answer(*request, store_.read(read, *public_));
    } catch (const std::exception& failure) {
      answer(*request, msgr::make_message(Reply{describe(failure)}));
    }
  });
}

std::string Daemon::describe(const std::exception& failure) const {
  return options_.name.to_string() + ": " + failure.what();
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

void Daemon::Requests::ms_handle_undecodable(msgr::MessagePtr request, const msgr::Error& error) {
  answer(*request, msgr::make_message(Reply{error.message()}));
}

msgr::Error Daemon::ClusterRequests::ms_authorize(const msgr::ConnectionInfo& peer) {
  if (peer.peer_name.type != msgr::EntityType::osd) {
    return {msgr::Errc::permission_denied, "this is a cluster address; use the public one"};
  }
  return {};
}

}  // namespace objectstore
