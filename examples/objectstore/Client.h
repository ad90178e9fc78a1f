#pragma once

#include <msg/Future.h>
#include <msg/rpc/Rpc.h>

#include "Messages.h"

namespace objectstore {

template <typename Body>
using Answer = std::future<msgr::Result<msgr::Reply<Body>>>;

/// Calls to one daemon. They outlast broken sockets, but fail if the daemon is down or restarts.
/// They have no timeout, since a put waits for as long as a replica is away.
class Client {
 public:
  Client(const msgr::Config& config, const std::string& daemon)
      : messenger_(msgr::Messenger::create({.config = config}).value()),
        channel_(rpc_.channel(
            dial(daemon),
            {.timeout = msgr::Duration::max(), .attempts = 1, .fail_if_refused = true})) {}

  template <typename Body, typename Request>
  Answer<Body> call(const Request& request, msgr::BufferList data = {}) const {
    return channel_.call<Body>(request, std::move(data), {}, msgr::as_future);
  }

  msgr::Buffer allocate_piece() const { return messenger_->allocate(kPieceBytes); }
  msgr::ConnectionRef connection() const { return channel_.connection(); }

 private:
  msgr::ConnectionRef dial(const std::string& daemon) {
    messenger_->set_default_policy(msgr::Policy::lossless_client());
    messenger_->add_dispatcher_head(rpc_);
    messenger_->start().check();
    return messenger_->connect_to(msgr::EntityType::osd, daemon,
                                  {.deadline = std::chrono::seconds(30)});
  }

  msgr::Rpc rpc_;
  std::unique_ptr<msgr::Messenger> messenger_;
  msgr::Channel channel_;
};

}  // namespace objectstore
