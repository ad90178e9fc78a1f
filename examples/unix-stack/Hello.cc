// Two messengers talk over a stack that the library does not know.

#include <msg/Messenger.h>

#include <future>
#include <iostream>

#include "UnixStack.h"

struct Printer : msgr::Dispatcher {
  bool ms_dispatch(msgr::MessagePtr& message) override {
    line.set_value(message->front.to_string() + " over " + message->connection()->info().stack);
    return true;
  }
  std::promise<std::string> line;
};

int main() try {
  // The stack is registered under a name, and ms_type chooses it like any other.
  const auto workers =
      *msgr::WorkerPool::create({.stacks = {{"async+unix", unix_stack::make_stack}}});
  msgr::Config config;
  config.set("ms_type", "async+unix").check();

  Printer printer;
  const auto server = *msgr::Messenger::create(
      {.name = {msgr::EntityType::osd, 0}, .config = config, .workers = workers});
  server->add_dispatcher_tail(printer);
  server->bind("v2:127.0.0.1:0").check();
  server->start().check();

  const auto client = *msgr::Messenger::create({.config = config, .workers = workers});
  client->start().check();
  msgr::MessagePtr message = msgr::make_message(0x1000);
  message->front.append("hello");
  const auto connection = client->connect_to(msgr::EntityType::osd, server->addresses());
  connection->send_message(std::move(message)).error.check();

  std::future<std::string> line = printer.line.get_future();
  if (line.wait_for(std::chrono::minutes(1)) != std::future_status::ready) {
    throw std::runtime_error("nothing arrived: " + connection->last_error().message());
  }
  std::cout << line.get() << '\n';
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
