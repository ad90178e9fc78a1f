#include <msg/Messenger.h>

#include <iostream>

struct Printer : msgr::Dispatcher {
  msgr::Messenger* messenger = nullptr;

  bool ms_dispatch(msgr::MessagePtr& message) override {
    std::cout << message->data.to_string() << " over " << message->connection()->info().stack
              << '\n';
    messenger->shutdown();
    return true;
  }
};

int main() try {
  Printer printer;
  auto server = msgr::Messenger::create({.name = {msgr::EntityType::osd, 0}}).value();
  auto client = msgr::Messenger::create().value();
  printer.messenger = server.get();
  server->add_dispatcher_tail(printer);
  server->bind("127.0.0.1:0").check();
  server->start().check();
  client->start().check();

  msgr::MessagePtr message = msgr::make_message(0x100);
  message->data.append("hello");
  msgr::ConnectionRef osd = client->connect_to(msgr::EntityType::osd, server->addresses());
  osd->send_message(std::move(message)).error.check();
  server->wait();
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
