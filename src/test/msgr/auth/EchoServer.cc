// A server in a process of its own, whose memory and processor time the tests can measure and
// limit. It keeps kQueued messages for good, and echoes the others. Its argument is `name=value`
// words. It prints its address, and runs until it is killed.

#include <unistd.h>

#include <cstdio>
#include <deque>

#include "test/msgr/messenger/fixture/Node.h"

namespace {

class Echo final : public msgr::Dispatcher {
  bool ms_dispatch(msgr::MessagePtr& message) override {
    if (message->type == msgr::test::kQueued) {
      kept_.push_back(std::move(message));
      return true;
    }
    const msgr::ConnectionRef connection = message->connection();
    message->type = msgr::test::kQueued;
    std::ignore = connection->send_message(std::move(message));
    return true;
  }

  std::deque<msgr::MessagePtr> kept_;
};

}  // namespace

int main(int argc, char** argv) try {
  using namespace msgr;
  Echo echo;
  const auto messenger = *Messenger::create(
      {.name = {EntityType::osd, 0}, .config = test::test_config(argc > 1 ? argv[1] : "")});
  messenger->set_default_policy(Policy::stateless_server());
  messenger->add_dispatcher_tail(echo);
  test::must(messenger->bind(test::any_port()));
  test::must(messenger->start());
  std::printf("listening on %s\n", to_string(messenger->addresses()).c_str());
  std::fflush(stdout);
  messenger->wait();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
