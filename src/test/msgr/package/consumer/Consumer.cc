// consumer ON|OFF: passes a message over TCP, and checks that the library's RDMA is on or off.

#include <msg/Messenger.h>
#include <msg/Version.h>

#include <future>
#include <iostream>

#if !MSGR_VERSION_AT_LEAST(0, 2, 0) || !MSGR_VERSION_AT_LEAST(0, 1, 9) || \
    MSGR_VERSION_AT_LEAST(MSGR_VERSION_MAJOR, MSGR_VERSION_MINOR, MSGR_VERSION_PATCH + 1)
#error "the version macros compare wrongly"
#endif

namespace {

struct Receiver : msgr::Dispatcher {
  bool ms_dispatch(msgr::MessagePtr& message) override {
    tid.set_value(message->tid);
    return true;
  }
  std::promise<uint64_t> tid;
};

bool passes_a_message() {
  Receiver receiver;
  const auto server = *msgr::Messenger::create({.name = {msgr::EntityType::osd, 0}});
  const auto client = *msgr::Messenger::create();
  server->add_dispatcher_tail(receiver);
  server->bind("127.0.0.1").check();
  server->start().check();
  client->start().check();
  msgr::MessagePtr message = msgr::make_message(0x1000);
  message->tid = 42;
  std::future<uint64_t> tid = receiver.tid.get_future();
  return client->connect_to(msgr::EntityType::osd, server->addresses())
             ->send_message(std::move(message)) &&
         tid.wait_for(std::chrono::minutes(2)) == std::future_status::ready && tid.get() == 42;
}

bool says_it_lacks_rdma() {
  msgr::Config config;
  config.set("ms_type", "async+rdma").check();
  const auto messenger = msgr::Messenger::create({.config = config});
  const msgr::Error error = messenger ? (*messenger)->start() : messenger.error();
  return error.message().find("built without RDMA") != std::string::npos;
}

}  // namespace

int main(int count, char** arguments) try {
  if (!passes_a_message()) {
    throw std::runtime_error("no message arrived");
  }
  if (count != 2 || says_it_lacks_rdma() != (std::string_view(arguments[1]) == "OFF")) {
    throw std::runtime_error("the library is wrong about having RDMA");
  }
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
