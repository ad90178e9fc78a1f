#pragma once

// Drives the real `msgr` program.

#include <gtest/gtest.h>

#include <functional>
#include <memory>

#include "msg/Messenger.h"
#include "test/msgr/support/Environment.h"
#include "test/msgr/tools/Contains.h"
#include "test/msgr/tools/Process.h"

namespace msgr::test {

/// The program with exactly these arguments.
Words bare_command(const Words& arguments);
/// A subcommand on the stack under test. Later arguments override earlier ones.
Words command(const std::string& name, const Words& arguments);
/// The same for ping or bench, with a timeout that a slow machine cannot reach.
Words client_command(const std::string& name, const std::string& address,
                     const Words& arguments = {});

/// `posix` or `rdma`.
std::string stack_name();

/// The program exited with 1 or 2, not by a signal, and said `reason` on standard error.
testing::AssertionResult failed_with(const Finished& finished, std::string_view reason);

/// The text of a value in compact JSON, quotes included.
std::string json_field(std::string_view json, std::string_view name);
double json_number(std::string_view json, std::string_view name);

/// A running `msgr serve`.
struct Server {
  explicit Server(const Words& arguments = {});

  Process process;
  std::string address;
};

/// Runs a bench that must complete `count` operations, and returns its JSON.
std::string good_bench(const Server& server, int count, const Words& arguments);

/// A messenger inside the test that hands every message to a function, on the dispatch thread.
class TestPeer final : private Dispatcher {
 public:
  using Handler = std::function<void(MessagePtr)>;

  struct Options {
    EntityName name{EntityType::osd, 0};
    Policy policy = Policy::stateless_server();
    Config config = test_config();
    Address address{test_ip()};
  };

  explicit TestPeer(Handler handler) : TestPeer(std::move(handler), Options()) {}
  TestPeer(Handler handler, const Options& options);

  Messenger& messenger() { return *messenger_; }
  std::string address() const { return to_string(messenger_->addresses()); }

 private:
  bool ms_dispatch(MessagePtr& message) override;

  Handler handler_;
  std::unique_ptr<Messenger> messenger_;
};

/// An empty message with the request's type and tid.
MessagePtr reply_to(const Message& request);
/// Answers a ping as a monitor does.
void answer_ping(const Message& request, std::string_view text);

}  // namespace msgr::test
