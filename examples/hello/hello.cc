#include <msg/Future.h>
#include <msg/rpc/Rpc.h>

#include <iostream>

struct Greet {
  static constexpr uint16_t kType = 0x100;
  std::string word;

  void encode(msgr::Encoder& out) const { out.put(word); }
  void decode(msgr::Decoder& in) { in.get(word); }
};

int main() try {
  msgr::Rpc rpc;
  rpc.on<Greet>([](const Greet& greet, msgr::Responder<std::string> reply) {
    reply(greet.word + " over " + reply.connection()->info().stack);
  });
  auto server = msgr::Messenger::create({.name = {msgr::EntityType::osd, 0}}).value();
  server->add_dispatcher_head(rpc);
  server->bind("127.0.0.1:0").check();
  server->start().check();

  auto client = msgr::Messenger::create().value();
  client->add_dispatcher_head(rpc);
  client->start().check();
  msgr::Channel osd = rpc.channel(client->connect_to(msgr::EntityType::osd, server->addresses()));
  std::cout << osd.call<std::string>(Greet{"hello"}, msgr::as_future).get().value().body << '\n';
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
