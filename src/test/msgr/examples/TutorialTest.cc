// The code of docs/tutorial.md, with what it leaves to the reader. tutorial-text.sh compares them.

#include <gtest/gtest.h>
#include <msg/rpc/Rpc.h>

#include <algorithm>
#include <future>
#include <map>

namespace msgr {
namespace {

using namespace std::chrono_literals;

struct Write {
  static constexpr uint16_t kType = 0x100;
  std::string object;
  uint64_t offset = 0;

  void encode(Encoder& out) const { out.put(object, offset); }
  void decode(Decoder& in) { in.get(object, offset); }
};

struct Written {
  uint64_t object_bytes = 0;

  void encode(Encoder& out) const { out.put(object_bytes); }
  void decode(Decoder& in) { in.get(object_bytes); }
};

void fill(MutableBytes bytes) { std::ranges::fill(bytes, std::byte{'x'}); }

template <typename T>
T await(std::promise<T>& promise) {
  std::future<T> future = promise.get_future();
  if (future.wait_for(120s) != std::future_status::ready) {
    throw std::runtime_error("it never came");
  }
  return future.get();
}

struct Offers : Dispatcher {
  bool ms_dispatch(MessagePtr& message) override {
    arrived.set_value(std::move(message));
    return true;
  }

  std::promise<MessagePtr> arrived;
};

TEST(Tutorial, CallsSendsAndPuts) {
  std::map<std::string, std::promise<std::string>> stored;
  stored.try_emplace("a");
  stored.try_emplace("b");
  const auto store = [&](const std::string& object, uint64_t offset, const BufferList& data) {
    stored.at(object).set_value(data.to_string());
    return offset + data.size();
  };
  std::promise<Result<uint64_t>> answer;
  const auto on_stored = [&](uint64_t bytes) { answer.set_value(bytes); };
  const auto on_failed = [&](const Error& error) { answer.set_value(error); };
  Offers offers;
  Exposure kept;

  TypedDispatcher handlers;
  handlers.on<Write>([&](const Write& write, MessagePtr message) {
    store(write.object, write.offset, message->data);
  });

  Rpc server_rpc;  // It must outlive the messenger, so it comes first.
  server_rpc.on<Write>([&](const Write& write, Responder<Written> reply) {
    if (write.object.empty()) {
      return reply.fail({Errc::application, "an object needs a name"});
    }
    reply(Written{store(write.object, write.offset, reply.request_data())});
  });

  auto server = Messenger::create({.name = {EntityType::osd, 0}}).value();
  server->set_default_policy(Policy::stateful_server());
  server->add_dispatcher_head(server_rpc);

  server->add_dispatcher_tail(handlers);
  server->add_dispatcher_tail(offers);

  Policy policy = Policy::stateful_server();
  policy.throttle_bytes = 32 << 20;
  policy.throttle_messages = 1024;
  server->set_default_policy(policy);

  server->bind("127.0.0.1:0").check();  // For other hosts, bind "0.0.0.0:6800".
  server->start().check();

  Rpc client_rpc;
  auto client = Messenger::create().value();
  client->set_default_policy(Policy::lossless_client());
  client->add_dispatcher_head(client_rpc);
  client->start().check();

  // In another process, the address is Address::parse("IP:PORT").value().
  Channel osd = client_rpc.channel(client->connect_to(EntityType::osd, server->addresses()));

  Buffer block = client->allocate(4 << 20);  // Page-aligned; RDMA sends it without a copy.
  fill(block.bytes());
  osd.call<Written>(Write{"a", 0}, block, {.timeout = 60s}, [&](Result<Reply<Written>> reply) {
    if (reply) {
      on_stored(reply->body.object_bytes);
    } else {
      on_failed(reply.error());
    }
  });
  const std::string filled(block.size(), 'x');
  EXPECT_EQ(await(answer).value(), block.size());
  EXPECT_TRUE(await(stored.at("a")) == filled);

  ConnectionRef connection = osd.connection();
  SendResult sent = connection->send_message(make_message(Write{"b", 0}, block),
                                             {.on_outcome = [](Outcome) { /* exactly once */ }});
  sent.error.check();
  EXPECT_TRUE(await(stored.at("b")) == filled);

  const Buffer region = client->allocate(block.size());
  connection->expose(region, Access::read_write, [&](Result<Exposure> exposure) {
    if (exposure) {
      MessagePtr offer = make_message(0x102);
      offer->front.append(exposure->packed_key());
      kept = *std::move(exposure);  // Destroying it revokes the key.
      (void)connection->send_message(std::move(offer));
    }
  });
  const MessagePtr offer = await(offers.arrived);

  std::promise<Error> put;
  const auto on_put = [&](const Error& error) { put.set_value(error); };
  if (Result<RemoteKey> key = RemoteKey::unpack(offer->front.contiguous().bytes())) {
    offer->connection()->put(*key, 0, block, [&](const Error& error) { on_put(error); });
  }
  await(put).check();
  client->shutdown();
  client->wait();
  server->shutdown();
  server->wait();
  EXPECT_TRUE(BufferList(region).to_string() == filled);
}

TEST(Tutorial, ChoosesAStack) {
  Config config;
  config.set("ms_type", "async+auto").check();
  auto messenger = Messenger::create({.config = config}).value();
  messenger->start().check();
}

}  // namespace
}  // namespace msgr
