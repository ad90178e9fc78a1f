#include "test/msgr/tools/Command.h"

#include "msg/Encoding.h"

namespace msgr::test {

Words bare_command(const Words& arguments) { return Words{MSGR_COMMAND} + arguments; }

Words command(const std::string& name, const Words& arguments) {
  Words words = bare_command({name});
  const Config config = test_config();
  for (const Option& option : Config::options()) {
    if (config.is_set(option.name)) {
      words.push_back("--" + std::string(option.name) + "=" + config.get(option.name));
    }
  }
  return words + arguments;
}

Words client_command(const std::string& name, const std::string& address, const Words& arguments) {
  return command(name,
                 Words{address, "--timeout", std::to_string(kPatience.count() / 2)} + arguments);
}

std::string stack_name() { return stack_under_test().substr(std::string_view("async+").size()); }

testing::AssertionResult failed_with(const Finished& finished, std::string_view reason) {
  const bool failed = finished.status == 1 || finished.status == 2;
  return testing::AssertionResult(failed && contains(finished.err, reason))
         << "wanted a failure that says '" << reason << "', and got " << finished;
}

std::string json_field(std::string_view json, std::string_view name) {
  const std::string key = "\"" + std::string(name) + "\":";
  const size_t start = json.find(key);
  if (start == std::string_view::npos) {
    throw std::runtime_error("no " + key + " in " + std::string(json));
  }
  json.remove_prefix(start + key.size());
  return std::string(json.substr(0, json.find_first_of(",}")));
}

double json_number(std::string_view json, std::string_view name) {
  return std::stod(json_field(json, name));
}

Server::Server(const Words& arguments)
    : process(command("serve", Words{"--bind", "v2:" + test_ip().to_string()} + arguments)),
      address(process.await_line("listening on ")) {}

std::string good_bench(const Server& server, int count, const Words& arguments) {
  const Finished bench = run(client_command(
      "bench", server.address, Words{"--json", "--count", std::to_string(count)} + arguments));
  EXPECT_EQ(bench.status, 0) << bench;
  EXPECT_EQ(json_field(bench.out, "stack"), '"' + stack_name() + '"');
  EXPECT_EQ(json_number(bench.out, "completed"), count);
  EXPECT_EQ(json_number(bench.out, "errors"), 0);
  return bench.out;
}

TestPeer::TestPeer(Handler handler, const Options& options)
    : handler_(std::move(handler)),
      messenger_(*Messenger::create({.name = options.name, .config = options.config})) {
  messenger_->set_default_policy(options.policy);
  messenger_->add_dispatcher_tail(*this);
  Error error = messenger_->bind(options.address);
  if (!error) {
    error = messenger_->start();
  }
  if (error) {
    throw std::runtime_error(error.message());
  }
}

bool TestPeer::ms_dispatch(MessagePtr& message) {
  handler_(std::move(message));
  return true;
}

MessagePtr reply_to(const Message& request) {
  MessagePtr reply = make_message(request.type);
  reply->tid = request.tid;
  return reply;
}

void answer_ping(const Message& request, std::string_view text) {
  MessagePtr reply = reply_to(request);
  reply->front = Encoder().put(text).to_buffer();
  EXPECT_TRUE(request.connection()->send_message(std::move(reply)));
}

}  // namespace msgr::test
