// Two messengers talk over a stack that the library does not know. Try:
//   unix_stack_hello --ms_unix_sndbuf 4K
//   unix_stack_hello --ms_type async+auto --ms_async_auto_stacks unix,posix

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

int main(int argc, char** argv) try {
  const auto arguments = *msgr::Arguments::parse(argc, argv, unix_stack::options());
  msgr::Config config = *msgr::Config::load({.arguments = arguments});
  if (!config.is_set("ms_type")) {
    config.set("ms_type", "async+unix").check();
  }
  // The stack is registered under a name, and ms_type chooses it like any other. Stacks read the
  // pool's Config, and not the messenger's.
  const auto workers = *msgr::WorkerPool::create(
      {.config = config, .stacks = {{"async+unix", unix_stack::make_stack}}});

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
  const msgr::StackStats stats = client->stats().stack;
  for (const msgr::StackMetric& metric : stats.metrics) {
    std::cout << metric.name << ' ' << metric.value << '\n';
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
