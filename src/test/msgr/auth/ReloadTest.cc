// A keyring that changes under a running messenger.

#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "msg/auth/Keyring.h"
#include "test/msgr/auth/KeyedCluster.h"

namespace msgr::test {
namespace {

std::string keys_with_caps(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    text += fmt::format(
        "[client.tenant-{0}]\n\tkey = AQDH4y1rjflVOBAA6XTWiekWvmfhjkKmVxxsDg==\n"
        "\tcaps mgr = \"profile rbd pool=volumes-{0}\"\n\tcaps mon = \"profile rbd\"\n"
        "\tcaps osd = \"profile rbd pool=volumes-{0}, profile rbd-read-only pool=images\"\n",
        i);
  }
  return text;
}

class Reload : public KeyedCluster {
 protected:
  struct Answer {
    AuthStep step;
    std::thread::id thread;
  };

  static std::future<Answer> begin(AuthExchange& exchange) {
    std::promise<Answer> promise;
    std::future<Answer> answer = promise.get_future();
    exchange.step({}, false, [promise = std::move(promise)](AuthStep step) mutable {
      promise.set_value({std::move(step), std::this_thread::get_id()});
    });
    return answer;
  }

  std::shared_ptr<AuthRegistry> registry(const Logger& log = Logger()) const {
    return *AuthRegistry::create(options_for("client.alice", "keyring=" + all_keys_), log);
  }

  const AuthContext as_newcomer_{EntityType::client, "client.new", EntityType::mon};
};

TEST_F(Reload, TheCallerOfAStepNeverReadsTheFile) {
  for (const size_t psk_or_cephx : {0, 1}) {
    files_.copy(all_keys_, "all", {"client.alice"});
    const auto method = registry()->for_dialling(EntityType::mon).methods.at(psk_or_cephx);
    const Answer before = begin(*method->dial(as_newcomer_)).get();
    EXPECT_TRUE(before.step.error);
    EXPECT_EQ(before.thread, std::this_thread::get_id());

    files_.generate("all", {"client.new"});
    const auto exchange = method->dial(as_newcomer_);
    const Answer after = begin(*exchange).get();
    EXPECT_EQ(after.step.error.message(), "");
    EXPECT_NE(after.thread, std::this_thread::get_id());
  }
}

TEST_F(Reload, TheKeysMayBeDroppedWhileTheyAreRead) {
  auto sink_owner = std::make_shared<int>();
  const std::weak_ptr<int> sink = sink_owner;
  {
    const auto auth =
        registry(Logger([owner = std::move(sink_owner)](LogLevel, std::string_view) {}));
    files_.generate("all", {"client.new"});
    begin(*auth->for_dialling(EntityType::mon).methods.at(0)->dial(as_newcomer_));
  }
  // The reading thread is the last owner, and lets go by itself.
  EXPECT_TRUE(eventually([&] { return sink.expired(); }));
}

TEST_F(Reload, NoReplyOutlastsItsExchange) {
  const auto auth = registry();
  files_.generate("all", {"client.new"});
  auto exchange = auth->for_dialling(EntityType::mon).methods.at(0)->dial(as_newcomer_);
  std::promise<void> replying;
  std::future<void> reply_began = replying.get_future();
  const auto replied = std::make_shared<std::atomic<bool>>(false);
  exchange->step({}, false, [replying = std::move(replying), replied](const AuthStep&) mutable {
    replying.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // A slow Worker::post().
    *replied = true;
  });
  reply_began.wait();
  exchange.reset();
  EXPECT_TRUE(*replied);
}

TEST_F(Reload, AmongAHundredThousandKeysAChangeCountsAtTheNextHandshake) {
  const std::string patient = "ms_connection_ready_timeout=120 ";  // Sanitizers read slowly.
  const NodeOptions eve = client("client.eve", patient);
  Node server(daemon("osd.0", patient));
  files_.write("all", *export_key(all_keys_, "client.alice") +
                          keys_with_caps(100'000 / repetitions_divisor()));
  files_.generate("all", {"client.new"});
  const std::string text = read_file(all_keys_);
  ASSERT_GT(text.size(), 20'000'000U / repetitions_divisor());

  Node added({.options = patient + "keyring=" + files_.write("new", text.substr(text.rfind('['))),
              .messenger = options_for("client.new")});
  Node removed(eve);
  const ConnectionRef connection = added.connect_to(server);
  EXPECT_EQ(refusal_of(removed, server).code(), Errc::permission_denied);
  EXPECT_TRUE(eventually([&] { return connection->is_connected(); }));
}

}  // namespace
}  // namespace msgr::test
