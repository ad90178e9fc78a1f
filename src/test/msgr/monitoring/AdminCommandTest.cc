// `msgr admin`: the built-in commands, the application's, and their threads and lifetimes.

#include <sys/stat.h>

#include <nlohmann/json.hpp>

#include "test/msgr/monitoring/Scenes.h"

namespace msgr::test {
namespace {

using Text = Result<std::string>;

class AdminCommands : public testing::Test {
 protected:
  Finished admin(const Words& words) const {
    return run(bare_command(Words{"admin", path} + words));
  }

  std::string text_of(const Words& words) const {
    const Finished finished = admin(words);
    EXPECT_EQ(finished.status, 0) << finished;
    return finished.out;
  }

  nlohmann::json json_of(const Words& words, size_t messenger = 0) const {
    return nlohmann::json::parse(text_of(Words{"--json"} + words)).at("messengers").at(messenger);
  }

  static void add(const Node& node, const std::string& name, const std::function<void()>& action) {
    must(node->add_admin_command({name, "", [action](const Words& /*words*/) -> Text {
                                    action();
                                    return std::string("done");
                                  }}));
  }

  const TempFolder folder;
  const std::string path = folder.path("admin");
};

TEST_F(AdminCommands, GetShowsValuesAndSourcesButListsNoPassword) {
  OptionTable table;
  must(table.declare({{.name = "password", .help = "Secret."},
                      {.name = "cache",
                       .type = Option::Type::size,
                       .default_value = "1K",
                       .help = "Its size.",
                       .reconfigurable = true}}));
  Config config(table);
  must(config.set("ms_admin_socket", path));
  must(config.set("password", "hunter2", "vault"));
  const auto messenger = *Messenger::create({.config = config});
  must(messenger->start());

  EXPECT_EQ(text_of({"get", "CACHE"}),
            "OPTION  VALUE  CHANGES        SOURCE\ncache   1K     while running  default\n");
  nlohmann::json all = json_of({"get"})["options"];
  EXPECT_EQ(all.size(), table.options().size());
  EXPECT_EQ(all["cache"].dump(), R"({"reconfigurable":true,"source":"default","value":1024})");
  EXPECT_EQ(all["password"].dump(), R"({"reconfigurable":false,"source":"vault","value":null})");
  EXPECT_FALSE(contains(text_of({"get"}), "hunter2"));
  EXPECT_TRUE(contains(text_of({"get", "password"}), "hunter2"));
  EXPECT_TRUE(failed_with(admin({"get", "ms_tipe"}), "the nearest name is ms_type"));
  EXPECT_TRUE(contains(ask(path, "options\n"),
                       R"("Its size.","min":0,"max":null,"choices":"","reconfigurable":true)"));
}

TEST_F(AdminCommands, SetChangesEveryMessengerOrTheOneNamed) {
  const Node front(osd_at(path));
  const Node back(osd_at(path));
  EXPECT_TRUE(contains(text_of({"set", "ms_log_level", "error"}), "msgr admin"));
  EXPECT_EQ(back->config().get("ms_log_level"), "error");
  EXPECT_EQ(json_of({"set", "ms_log_level", "info", "--messenger", "1"})["messenger"], 1);
  EXPECT_EQ(front->config().get("ms_log_level"), "error");
  EXPECT_EQ(back->config().get("ms_log_level"), "info");
  EXPECT_TRUE(failed_with(admin({"set", "ms_async_op_threads", "7"}), "ms_async_op_threads"));
  EXPECT_TRUE(failed_with(admin({"set", "ms_log_level", "loud"}), "loud"));
  EXPECT_TRUE(failed_with(admin({"set", "ms_log_level"}), "usage: set NAME VALUE"));
}

TEST_F(AdminCommands, ConnectionsAreListedAndMarkedDownByIdOrAddress) {
  const Node idle(osd_at(path));
  Node node(osd_at(path, Policy::lossy_client()));
  const Node peer(osd({Policy::stateless_server()}, 1));
  const auto dial = [&] { return node.round_trip(node.connect_to(peer)); };
  ConnectionRef connection = dial();
  const std::string id = std::to_string(connection->stats().id);
  const std::string table = text_of({"connections"});
  EXPECT_TRUE(contains(table, "messenger 1:\nID "));
  EXPECT_TRUE(contains(table, id + "  osd.1  " + peer.address().to_string()));
  nlohmann::json listed = json_of({"connections"}, 1)["connections"][0];
  EXPECT_EQ(listed["id"], id);
  EXPECT_EQ(listed["peer_host"], "");
  EXPECT_EQ(listed["peer_leaving"], false);
  EXPECT_EQ(listed["calls"], false);
  EXPECT_TRUE(listed["skipped_stacks"].is_array());

  const SocketAddress socket = peer.address().socket;
  for (const std::string& other : Words{"7", "", socket.host(), socket.to_string() + "/99"}) {
    EXPECT_TRUE(
        failed_with(admin({"mark-down", other}), "no connection has the id, address or name"));
  }
  EXPECT_TRUE(contains(text_of({"dial-now", id}), "connected already"));
  EXPECT_EQ(json_of({"mark-down", id})["connections"][0]["id"], id);
  EXPECT_TRUE(mentions(node.await(Event::reset).reason, "msgr admin"));
  for (const std::string& address :
       {socket.to_string(), "[" + peer.address().to_string() + "]", peer->name().to_string()}) {
    connection = dial();
    EXPECT_TRUE(contains(text_of({"mark-down", address}), "marked down"));
    await_state(connection, ConnectionState::closed);
  }
}

TEST_F(AdminCommands, TheApplicationsGetTheirWordsUnchanged) {
  const Recorder<Words> calls;
  const Node node(osd_at(path));
  must(node->add_admin_command({"echo", "Says things", [=](const Words& words) -> Text {
                                  calls(words);
                                  return std::string("a\tb\n\"\x1b\xff");
                                }}));
  const Words words = {"",
                       "a b",
                       "%41",
                       "[a,b]",
                       "-c",
                       "--ms_type=x",
                       "stats",
                       std::string(kAwkwardText),
                       std::string(20'000, 'x'),
                       ""};
  EXPECT_EQ(text_of(Words{"echo"} + words), "a\tb\n\"\\x1b\\xff\n");
  EXPECT_EQ(json_of({"echo", "--", "--json"})["output"], "a\tb\n\"\\x1b\\xff");
  EXPECT_TRUE(ask(path, "command text echo %00\r\n").starts_with("ok 7\n"));
  EXPECT_EQ(calls.all(), (std::vector<Words>{words, {"--json"}, {std::string(1, '\0')}}));
  EXPECT_TRUE(contains(text_of({}), "Says things"));
  EXPECT_EQ(json_of({"help"})["commands"].size(), 7U);

  EXPECT_TRUE(failed_with(admin({"echo", std::string(100'000, ' ')}), "less than 65536 bytes"));
  for (const char* noise : {"command text\n", "command xml echo\n", "command text echo %4\n",
                            "command text echo %-1\n"}) {
    EXPECT_TRUE(ask(path, noise).starts_with("error: ")) << noise;
  }
  const UnixEnd cut_off = UnixEnd::dial(path);
  cut_off.write("command text echo");
  shutdown(cut_off.descriptor(), SHUT_WR);
  EXPECT_TRUE(cut_off.read_to_end().starts_with("error: "));
  EXPECT_EQ(calls.all().size(), 3U);
}

TEST_F(AdminCommands, FailuresAreErrorsAndNameTheirMessenger) {
  const Node node(osd_at(path));
  const Node other(osd_at(path));
  const auto refuse = [](const Words& /*words*/) -> Text { return Error(Errc::io_error, "full"); };
  must(node->add_admin_command({"save", "", refuse}));
  add(other, "save", [] {});
  add(node, "throw", [] { throw std::runtime_error("oops"); });
  add(node, "throw-int", [] { throw 7; });
  add(node, "wait", [&] { node->wait(); });
  const Finished partly = admin({"save"});
  EXPECT_TRUE(failed_with(partly, "messenger 0: full"));
  EXPECT_EQ(partly.out, "done\n");
  EXPECT_TRUE(failed_with(admin({"throw"}), "oops"));
  EXPECT_TRUE(failed_with(admin({"throw-int"}), "threw an exception"));
  EXPECT_TRUE(failed_with(admin({"wait"}), "would wait for itself"));
  EXPECT_TRUE(failed_with(admin({"nothing"}), "there is no command 'nothing'"));
  EXPECT_TRUE(failed_with(admin({"help", "--messenger=2"}), "has no messenger 2"));
  for (const char* name : {"", "a b", "-a", "get", "save"}) {
    EXPECT_EQ(node->add_admin_command({name, "", refuse}).code(), Errc::invalid_argument) << name;
  }
  EXPECT_TRUE(mentions(node->add_admin_command({"empty"}), "function is empty"));
}

TEST_F(AdminCommands, OneThatIsStuckHoldsUpOnlyItselfAndTheEnd) {
  Node node(osd_at(path));
  const Gate dispatch;
  const Gate command;
  const Tally runs;
  add(node, "stuck", [runs, wait = command.barrier()] {
    runs();
    wait();
  });
  node.block_dispatch(dispatch);
  const UnixEnd first = UnixEnd::dial(path);
  first.write("command text stuck\n");
  command.await_arrival();
  const UnixEnd second = UnixEnd::dial(path);
  second.write("command text stuck\n");
  EXPECT_TRUE(contains(ask(path, "json\n"), "osd.0"));
  EXPECT_TRUE(contains(text_of({"get", "ms_type"}), "ms_type"));
  dispatch.open();

  node->shutdown();
  EXPECT_TRUE(second.read_to_end().starts_with("failed "));
  EXPECT_FALSE(eventually([&] { return node->stopped(); }, std::chrono::milliseconds(200)));
  command.open();
  node->wait();
  EXPECT_EQ(first.read_to_end(), "ok 4\ndone");
  EXPECT_EQ(runs.count(), 1U);
}

TEST_F(AdminCommands, OneThatEndsTheMessengerIsStillAnswered) {
  Config config = node_config("ms_admin_socket=" + path);
  std::unique_ptr<Messenger> messenger = *Messenger::create({.config = config});
  const Tally destroyed;
  must(messenger->add_admin_command({"quit", "", [&](const Words& /*words*/) -> Text {
                                       messenger->drain(kPatience, [&](const Error& /*error*/) {
                                         messenger.reset();
                                         destroyed();
                                       });
                                       return std::string("bye");
                                     }}));
  must(messenger->start());
  EXPECT_EQ(text_of({"quit"}), "bye\n");
  destroyed.await();
}

TEST_F(AdminCommands, OneMayCallExitThoughTheMessengerIsAGlobal) {
  EXPECT_TRUE(holds_in_child([&] {
    static const auto global =
        *Messenger::create({.config = node_config("ms_admin_socket=" + path)});
    must(global->add_admin_command(
        {"exit", "", [](const Words& /*words*/) -> Text { std::exit(0); }}));
    must(global->start());
    try {
      ask(path, "command text exit\n");
    } catch (const std::exception&) {
      pause();  // LeakSanitizer interrupts the read when it stops all threads, within exit().
    }
    return false;
  }));
  EXPECT_NE(access(path.c_str(), F_OK), 0);
}

TEST_F(AdminCommands, AnotherUserMayReadStatsIfLetInButGiveNone) {
  if (geteuid() != 0 || !holds_in_child([] { return setuid(65534) == 0; })) {
    return;  // Only root can be two users.
  }
  Server server({"--admin-socket", path});
  ASSERT_EQ(chmod(folder.path().c_str(), 0755) | chmod(path.c_str(), 0666), 0);
  EXPECT_TRUE(holds_in_child([&] {
    return chdir(folder.path().c_str()) == 0 && setuid(65534) == 0 &&
           contains(ask("admin", "json\n"), "osd.0") &&
           ask("admin", "command text get\n").starts_with("error: permission denied");
  }));
}

TEST_F(AdminCommands, AnOldOrSilentDaemonIsNamedAsSuch) {
  const UnixEnd daemon = UnixEnd::bound_to(path);
  ASSERT_EQ(listen(daemon.descriptor(), 1), 0);
  for (const auto& [answer, complaint] :
       {std::pair<std::string, std::string>(
            "error: send one line: options, or json or prometheus with an optional number of "
            "connections\n",
            "too old"),
        {"ok 9\ncut", "cut short"}}) {
    Process client(bare_command({"admin", path, "get", std::string(100, 'x')}));
    {
      const SocketHandle call(accept4(daemon.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
      char request[64];  // Release 0.1 reads no more.
      ASSERT_GT(recv(call.get(), request, sizeof request, 0), 0);
      ASSERT_GT(::send(call.get(), answer.data(), answer.size(), MSG_NOSIGNAL), 0);
    }
    EXPECT_TRUE(failed_with(client.wait(), complaint));
  }
  EXPECT_TRUE(failed_with(admin({"get", "--timeout", "1"}), "no answer in 1 s"));
}

}  // namespace
}  // namespace msgr::test
