// exiting_program STACK ADDRESS KEYRING HOLDER ENDING [openssl-first]
//
// Ends with status 7 while its messengers exchange encrypted messages and keep dialling.
//   HOLDER  global: in globals; owner: in a global that stops them itself; leaked: never destroyed;
//           joiner: as owner, and it joins a thread that is in wait()
//   ENDING  main: returns; quick_exit; thread, dispatch, worker or workers: exit() is called there

#include <openssl/ssl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "msg/Messenger.h"

namespace {

constexpr int kStatus = 7;
constexpr uint16_t kQueuedType = 0x100;
constexpr uint16_t kFastType = 0x101;

std::atomic<int> accepted = 0;
std::atomic<int> echoed = 0;
std::atomic<bool> echo_is_gone = false;
std::atomic<uint16_t> exit_on_type = 0;
std::atomic<bool> exit_on_every_thread = false;

void send(msgr::Connection& connection, uint16_t type, size_t size) {
  msgr::MessagePtr message = msgr::make_message(type);
  message->data = msgr::Buffer::copy_of(msgr::as_bytes(std::string(size, 'x')));
  static_cast<void>(connection.send_message(std::move(message)));
}

/// Sends every message back, so that traffic never stops.
struct Echo final : msgr::Dispatcher {
  ~Echo() override { echo_is_gone = true; }

  bool ms_can_fast_dispatch(const msgr::MessageHeader& header) const override {
    return header.type == kFastType;
  }
  void ms_fast_dispatch(msgr::MessagePtr message) override { ms_dispatch(message); }
  bool ms_dispatch(msgr::MessagePtr& message) override {
    if (echo_is_gone) {
      std::abort();
    }
    uint16_t type = message->type;
    if (exit_on_type.compare_exchange_strong(type, exit_on_every_thread ? type : 0)) {
      std::exit(kStatus);
    }
    ++echoed;
    send(*message->connection(), message->type, message->data.size());
    return true;
  }
  void ms_handle_fast_accept(const msgr::ConnectionRef& /*connection*/) override { ++accepted; }
};

/// Stands for the slow destructors of a real program, during which the threads run on.
struct SlowToDestroy {
  ~SlowToDestroy() { usleep(30'000); }
};

struct Daemon {
  ~Daemon() {
    for (const auto& messenger : messengers) {
      if (stops_them) {
        messenger->shutdown();
        messenger->wait();
      }
    }
    if (waiter.joinable()) {
      waiter.join();
    }
  }

  Echo echo;
  std::shared_ptr<msgr::WorkerPool> pool;
  std::array<std::unique_ptr<msgr::Messenger>, 3> messengers;
  bool stops_them = false;
  std::thread waiter;
};

// They are older than OpenSSL's exit handler, and so go after it has run.
const SlowToDestroy after_the_messengers;
std::unique_ptr<Daemon> global;
const SlowToDestroy before_the_messengers;
Daemon* volatile leaked = nullptr;

void start(Daemon& daemon, const char* stack, const char* address, const char* keyring) {
  msgr::Config config;
  config.set("ms_type", stack).check();
  config.set("keyring", keyring).check();
  config.set("ms_async_op_threads", "2").check();
  config.set("ms_initial_backoff", "1ms").check();
  config.set("ms_max_backoff", "1ms").check();
  daemon.pool = *msgr::WorkerPool::create({.config = config});

  auto& [server, steady, dialling] = daemon.messengers;
  server = *msgr::Messenger::create({.name = {msgr::EntityType::osd, 0}, .config = config});
  server->set_default_policy(msgr::Policy::stateful_server());
  server->bind(address).check();
  steady = *msgr::Messenger::create({.config = config, .workers = daemon.pool});
  config.set("ms_inject_socket_failures", "20").check();
  dialling = *msgr::Messenger::create({.config = config, .workers = daemon.pool});

  for (const auto& messenger : daemon.messengers) {
    messenger->add_dispatcher_tail(daemon.echo);
    messenger->start().check();
  }
  for (msgr::Messenger* client : {steady.get(), dialling.get()}) {
    client->set_default_policy(msgr::Policy::lossless_client());
    const msgr::ConnectionRef connection =
        client->connect_to(msgr::EntityType::osd, server->addresses());
    send(*connection, kQueuedType, 10);
    send(*connection, kFastType, 2000);
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count < 6) {
    return 2;
  }
  const std::string_view holder = words[4];
  const std::string_view ending = words[5];
  if (count > 6) {
    OPENSSL_init_ssl(0, nullptr);
  }
  global = std::make_unique<Daemon>();
  Daemon& daemon = *global;
  start(daemon, words[1], words[2], words[3]);
  daemon.stops_them = holder == "owner" || holder == "joiner";
  if (holder == "joiner") {
    daemon.waiter = std::thread([server = daemon.messengers[0].get()] { server->wait(); });
  }
  if (holder == "leaked") {
    leaked = global.release();
  }
  while (accepted < 4 || echoed < 20) {
    usleep(1000);
  }

  if (ending == "main") {
    return kStatus;
  }
  if (ending == "quick_exit") {
    std::quick_exit(kStatus);
  }
  msgr::Messenger& server = *daemon.messengers[0];
  if (ending == "thread") {
    std::thread([] { std::exit(kStatus); }).detach();
  } else {
    exit_on_every_thread = ending == "workers";
    exit_on_type = ending == "dispatch" ? kQueuedType : kFastType;
  }
  if (holder == "joiner" && ending != "thread") {
    server.wait();
    std::_Exit(1);  // A real program would return from main() here, in the middle of exit().
  }
  while (true) {
    pause();
  }
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
