#include "test/msgr/cluster/FakeMonitor.h"

#include <cerrno>

#include "msg/Future.h"
#include "msg/auth/Methods.h"

namespace msgr::test {
namespace {

constexpr size_t kPaxosBytes = 18;

MessagePtr message_with(uint16_t type, const Encoder& front) {
  MessagePtr message = make_message(type);
  message->front = front.to_buffer();
  return message;
}

}  // namespace

class FakeMonitor::Method final : public CephxMethod {
 public:
  explicit Method(FakeMonitor& monitor) : monitor_(monitor) {}

  std::unique_ptr<AuthExchange> dial(const AuthContext& /*context*/) override { return nullptr; }
  std::unique_ptr<AuthExchange> accept(const AuthContext& /*context*/) override {
    return std::make_unique<Exchange>(monitor_);
  }

 private:
  struct Exchange final : ImmediateExchange {
    explicit Exchange(FakeMonitor& owner) : monitor(owner) {}

    AuthStep answer(Bytes payload, bool /*peer_done*/) override {
      if (session.name.empty()) {
        Decoder in(payload.subspan(1));
        session.name = to_string(static_cast<EntityType>(in.read<uint32_t>())) + ".";
        session.name += in.read<std::string>();
        in.get(session.global_id);
        session.challenge = *random_number();
        return {.payload = text_of(Encoder().put(uint8_t{1}, session.challenge))};
      }
      const Secret secret = *random_secret(64);
      const std::optional<std::string> reply = monitor.authority_.log_in(session, payload, secret);
      if (!reply) {
        return denied("refused");
      }
      const std::lock_guard lock(monitor.mutex_);
      const std::string handle = std::to_string(session.challenge);
      monitor.sessions_[handle] = session;
      return {.payload = *reply,
              .done = true,
              .peer_name = handle,
              .global_id = session.global_id,
              .session_key = session.session_key.secret,
              .connection_secret = secret};
    }

    FakeMonitor& monitor;
    Authority::Session session;
  };

  FakeMonitor& monitor_;
};

FakeMonitor::FakeMonitor(Authority& authority, const Address& address, uint64_t features_required)
    : authority_(authority),
      node_({.policy = {.server = true,
                        .register_lossy_clients = false,
                        .features_required = features_required},
             .options = "ms_type=async+posix ms_async_op_threads=1",
             .cable = true,
             .start = Start::manually,
             .messenger = {.name = {EntityType::mon, 0},
                           .auth_methods = {std::make_shared<Method>(*this)}}}) {
  node_->add_dispatcher_tail(*this);
  must(node_->bind(address));
  must(node_->start());
}

void FakeMonitor::publish(const AddressList& monitors) {
  const std::lock_guard lock(mutex_);
  monitors_ = monitors;
  ++epoch_;
  for (const ConnectionRef& connection : node_->connections()) {
    std::ignore = connection->send_message(map_message());
  }
}

MessagePtr FakeMonitor::map_message() {
  Encoder map;
  map.versioned(9, 6, [&] {
    map.put(kFsid, epoch_, uint64_t{0}, uint64_t{0});
    map.versioned(1, 1, [&] { map.put(uint64_t{0}); }).versioned(1, 1, [&] {
      map.put(uint64_t{0});
    });
    map.put(static_cast<uint32_t>(monitors_.size()));
    for (const Address& monitor : monitors_) {
      map.put("name").versioned(5, 1, [&] { map.put("name", AddressList{monitor}, uint32_t{0}); });
    }
  });
  return message_with(4, Encoder().put(text_of(map)));
}

bool FakeMonitor::ms_dispatch(MessagePtr& message) {
  const Message& request = *message;
  const std::lock_guard lock(mutex_);
  const Buffer front = request.front.contiguous();
  Decoder in(front.bytes());
  const Bytes paxos = in.get_raw(kPaxosBytes);
  MessagePtr reply;
  if (request.type == 15) {
    reply = map_message();
  } else if (request.type == 17 && !ignores_renewals) {
    reply = answer_auth(request, in);
  } else if (request.type == 50) {
    const bool ours = in.read<std::array<uint8_t, 16>>() == kFsid;
    const std::string json = in.read<std::vector<std::string>>().at(0);
    if (!ignores_commands) {
      reply = message_with(
          51, Encoder().put_raw(paxos).put(ours && json != "forbidden" ? 0 : -EACCES, json));
      reply->tid = request.tid;
      reply->data = request.data;
    }
    commands(json);
  }
  if (reply) {
    std::ignore = request.connection()->send_message(std::move(reply));
  }
  return true;
}

MessagePtr FakeMonitor::answer_auth(const Message& request, Decoder& in) {
  const ConnectionInfo peer = request.connection()->info();
  Authority::Session& session = sessions_.at(peer.authenticated_name);
  in.read<uint32_t>();
  const Bytes payload = read_blob(in);
  const std::optional<std::string> answer =
      Decoder(payload).read<uint16_t>() == 0x400
          ? authority_.rotating_keys_for(session, peer.peer_name.type)
          : authority_.log_in(session, payload, {});
  return message_with(18, Encoder().put(kAuthCephx, answer ? 0 : -EACCES, session.global_id,
                                        answer.value_or(""), ""));
}

NodeOptions member(const Authority& authority, const std::string& name, const std::string& mon_host,
                   const std::string& options, const std::optional<Policy>& policy) {
  const bool client = name.starts_with("client.");
  return {.policy = policy.value_or(client ? Policy::lossy_client() : Policy::stateless_server()),
          .options = "keyring=" + authority.keyring_of(name) + " mon_host=" + mon_host +
                     (client ? "" : " auth_supported=cephx") +
                     " ms_mon_login_timeout=100 ms_mon_heartbeat_timeout=100 " + options,
          .start = client ? Start::unbound : Start::listening,
          .messenger = options_for(name)};
}

MonitorStatus logged_in(const Node& node) {
  return *(*node->monitor_client())->log_in(kPatience, as_future).get();
}

MonitorReply run_command(const Node& node, const std::string& json, Duration timeout) {
  return (*node->monitor_client())->command(json, {.timeout = timeout}, as_future).get();
}

}  // namespace msgr::test
