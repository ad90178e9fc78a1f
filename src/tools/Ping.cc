#include <fmt/core.h>

#include <atomic>
#include <cctype>
#include <cstdio>

#include "msg/Encoding.h"
#include "msg/ceph/MonitorHost.h"
#include "tools/Commands.h"
#include "tools/common/Client.h"
#include "tools/common/HostNames.h"
#include "tools/common/Requests.h"

namespace msgr::tool {
namespace {

/// The start of a reply's text on one line. A monitor sends pages of indented JSON.
std::string excerpt(const Message& reply) {
  constexpr size_t kLongest = 96;
  const Buffer front = reply.front.contiguous();
  std::string line;
  for (const char letter : Decoder(front.bytes()).read<std::string>()) {
    if (line.size() == kLongest) {
      return printable(line) + "...";
    }
    if (std::isspace(static_cast<unsigned char>(letter)) == 0) {
      line += letter;
    } else if (!line.ends_with(' ')) {
      line += ' ';
    }
  }
  return printable(line);
}

/// Has one ping in flight at a time, since a monitor's reply does not name its request.
class Pinger final : public Dispatcher {
 public:
  struct Pong {
    MessagePtr message;  ///< Null for a keepalive.
    Duration round_trip{};
  };

  Pinger(const MessengerOptions& options, const ClientArguments& arguments, AddressList server)
      : client_(options, arguments, std::move(server)) {}

  /// After a failure: whether it lay with this server, which has never answered.
  bool another_may_do() const { return connection_ && answered_ == 0 && !client_.interrupted(); }

  Result<ConnectionInfo> connect() {
    const Result<ConnectionRef> connection = client_.dial(*this);
    if (!connection) {
      return connection.error();
    }
    connection_ = *connection;
    if (Error error = client_.await_connections()) {
      return error;
    }
    return connection_->info();
  }

  Result<Pong> exchange() {
    const uint64_t goal = answered_ + 1;
    // On the worker, so that the time leaves out this thread's wake-ups. If the connection has
    // closed, the reset callback ends the wait.
    connection_->post([this] {
      sent_at_ = std::chrono::steady_clock::now();
      if (const SendResult sent = connection_->send_message(make_message(kPingType)); !sent) {
        client_.fail(sent.error);
      }
    });
    return await_reply(goal);
  }

  /// For Ceph's daemons other than monitors, which ignore pings.
  Result<Pong> exchange_keepalives() {
    const uint64_t goal = answered_ + 1;
    connection_->post([this] {
      sent_at_ = std::chrono::steady_clock::now();
      const TimePoint last_ack = connection_->last_keepalive_ack();
      connection_->send_keepalive();
      watch_for_ack_after(last_ack);
    });
    return await_reply(goal);
  }

 private:
  Result<Pong> await_reply(uint64_t goal) {
    if (Error error = client_.await(goal, [this] { return answered_.load(); })) {
      return error;
    }
    return std::move(reply_);
  }

  /// No callback reports the answer, but the connection notes when it came.
  void watch_for_ack_after(TimePoint last_ack) {
    connection_->post_after(std::chrono::milliseconds(1), [this, last_ack] {
      const TimePoint ack = connection_->last_keepalive_ack();
      ack == last_ack ? watch_for_ack_after(last_ack) : on_reply(nullptr, ack);
    });
  }

  void on_reply(MessagePtr message, TimePoint arrival) {
    if (sent_at_) {
      reply_ = {std::move(message), arrival - *sent_at_};
      sent_at_.reset();
      ++answered_;
      client_.wake();
    }
  }

  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override { return true; }

  void ms_fast_dispatch(MessagePtr message) override {
    if (message->type == kPingType) {
      on_reply(std::move(message), std::chrono::steady_clock::now());
    }
  }

  ConnectionRef connection_;
  std::optional<TimePoint> sent_at_;  // The worker's.
  Pong reply_;                        // The worker's, until `answered_` counts it.
  std::atomic<uint64_t> answered_ = 0;
  Client client_;  // Last, so that it stops the callbacks before the rest goes.
};

Error ping_server(Pinger& pinger, uint64_t count) {
  const Result<ConnectionInfo> peer = pinger.connect();
  if (!peer) {
    return peer.error();
  }
  const std::string name = peer->peer_name.to_string();
  fmt::print("connected to {} at {}: stack {}, {}, {} mode\n", name,
             to_string(peer->peer_addresses), peer->stack, peer->lossy ? "lossy" : "lossless",
             peer->secure ? "secure" : "crc");
  if (!peer->stack_reason.empty()) {
    fmt::print("fell back to TCP: {}\n", printable(peer->stack_reason));
  }

  const bool by_keepalive = peer->peer_is_ceph && peer->peer_name.type != EntityType::mon;
  if (by_keepalive) {
    fmt::print("{} ignores pings, so these are keepalives\n", name);
  }

  using Microseconds = std::chrono::duration<double, std::micro>;
  Microseconds fastest = Duration::max();
  Microseconds slowest{};
  Microseconds total{};
  for (uint64_t number = 1; number <= count; ++number) {
    std::fflush(stdout);
    const Result<Pinger::Pong> reply =
        by_keepalive ? pinger.exchange_keepalives() : pinger.exchange();
    if (!reply) {
      return reply.error();
    }
    if (number == 1 && reply->message) {
      fmt::print("{} says: {}\n", name, excerpt(*reply->message));
    }
    const Microseconds time = reply->round_trip;
    fmt::print("reply {}: round trip {:.1f} us\n", number, time.count());
    fastest = std::min(fastest, time);
    slowest = std::max(slowest, time);
    total += time;
  }
  if (count > 1) {
    fmt::print("{} replies: min {:.1f} us, mean {:.1f} us, max {:.1f} us\n", count, fastest.count(),
               total.count() / static_cast<double>(count), slowest.count());
  }
  return {};
}

}  // namespace

Error ping(const CommonArguments& common, const PingArguments& arguments) {
  const uint64_t count = parse_count("--count", arguments.count, UINT32_MAX);
  const MessengerOptions options = parse_messenger_options(common, "client.admin");
  const std::string& given = arguments.client.address;
  const std::string mon_host = options.config.get("mon_host");
  const std::vector<std::string> servers =
      given.empty() && !mon_host.empty() ? *monitors_to_dial(mon_host) : split_mon_host(given);
  if (servers.empty()) {
    return {
        Errc::invalid_argument,
        fmt::format("'{}' is not an address; give one, or a ceph.conf that has mon_host", given)};
  }
  Error error;
  for (const std::string& server : servers) {
    const Result<AddressList> addresses = server_addresses(server);
    error = addresses.error();
    if (addresses) {
      ClientArguments to_this_one = arguments.client;
      to_this_one.address = server;
      Pinger pinger(options, to_this_one, *addresses);
      error = ping_server(pinger, count);
      if (!error || !pinger.another_may_do()) {
        return error;
      }
    }
    if (servers.size() == 1) {
      return error;
    }
    std::fflush(stdout);
    fmt::print(stderr, "msgr: {}\n", printable(error.message()));
  }
  return {error.code(), fmt::format("none of the {} servers answered", servers.size())};
}

}  // namespace msgr::tool
