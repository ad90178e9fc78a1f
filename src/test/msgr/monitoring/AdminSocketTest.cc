// The admin socket's file, its protocol, and clients that misbehave.

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "test/msgr/monitoring/Scenes.h"

namespace msgr::test {
namespace {

namespace fs = std::filesystem;

class AdminSocket : public testing::Test {
 protected:
  static Error start_at(const std::string& where) {
    Config config = node_config();
    must(config.set("ms_admin_socket", where));
    return (*Messenger::create({.config = config}))->start();
  }

  static bool answers(const std::string& where) {
    const std::string reply = ask(where, "json\n");
    return reply.starts_with("{\"messengers\":[{") && reply.ends_with("]}]}\n");
  }

  /// The folder of the admin socket's thread under /proc, or empty.
  static std::string admin_thread() {
    for (const fs::directory_entry& task : fs::directory_iterator("/proc/self/task")) {
      std::string name;
      std::ifstream(task.path() / "comm") >> name;
      if (name == "msgr-admin") {
        return task.path();
      }
    }
    return {};
  }

  const TempFolder folder;
  const std::string path = folder.path("admin");
};

TEST_F(AdminSocket, ExistsFromStartToShutdownWithMode0600UnderAnyUmask) {
  Node node({.options = "ms_admin_socket=" + path, .start = Start::manually});
  must(node->bind(any_port()));
  EXPECT_FALSE(fs::exists(path));
  EXPECT_EQ(admin_thread(), "");
  const mode_t previous = umask(0);
  const Error error = node->start();
  umask(previous);
  must(error);
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0600));
  EXPECT_TRUE(answers(path));
  const UnixEnd silent = UnixEnd::dial(path);
  EXPECT_TRUE(answers(path));
  node->shutdown();
  EXPECT_FALSE(fs::exists(path));
  await([&] { return admin_thread().empty() && silent.hung_up(); });
}

TEST_F(AdminSocket, ReplacesAKilledDaemonsSocketButNotALiveOnes) {
  Server other({"--admin-socket", path});
  const Error error = start_at(path);
  EXPECT_EQ(error.code(), Errc::address_in_use);
  EXPECT_TRUE(mentions(error, "process " + std::to_string(other.process.pid()) + " is using it"));
  EXPECT_TRUE(answers(path));

  other.process.signal(SIGKILL);
  other.process.wait();
  ASSERT_TRUE(fs::is_socket(path));
  const Node node(osd_at(path));
  EXPECT_TRUE(contains(ask(path, "json\n"), node.address().to_string()));
}

TEST_F(AdminSocket, LeavesEveryOtherFileAlone) {
  UnixEnd::bound_to(folder.path("dead"));
  fs::create_symlink("dead", folder.path("link"));
  fs::create_symlink("nowhere", folder.path("dangling"));
  fs::create_directory(folder.path("folder"));
  folder.write("file", "precious");
  ASSERT_EQ(mkfifo(folder.path("pipe").c_str(), 0600), 0);
  for (const char* name : {"link", "dangling", "folder", "file", "pipe"}) {
    const fs::file_type type = fs::symlink_status(folder.path(name)).type();
    EXPECT_TRUE(mentions(start_at(folder.path(name)), "is not a socket"));
    EXPECT_EQ(fs::symlink_status(folder.path(name)).type(), type);
  }
  EXPECT_EQ(read_file(folder.path("file")), "precious");

  for (const int type : {SOCK_STREAM, SOCK_DGRAM}) {
    const std::string taken = folder.path(std::to_string(type));
    const UnixEnd not_listening = UnixEnd::bound_to(taken, type);
    EXPECT_TRUE(mentions(start_at(taken), "another process is using it"));
    EXPECT_TRUE(fs::is_socket(taken));
  }

  Node node(osd_at(path));
  fs::rename(folder.path("file"), path);
  node.stop();
  EXPECT_EQ(read_file(path), "precious");
}

TEST_F(AdminSocket, ABadPathIsNamedAndTheLongestWorks) {
  const std::string longest = path + std::string(107 - path.size(), 'x');
  EXPECT_TRUE(mentions(start_at(longest + "x"), "108 bytes, and a socket's may have 107"));
  EXPECT_TRUE(mentions(start_at(folder.path("absent/admin")), "its folder does not exist"));
  EXPECT_TRUE(mentions(start_at(path + std::string(1, '\0') + "x"), "zero byte"));
  EXPECT_TRUE(fs::is_empty(folder.path()));
  const Node node(osd_at(longest));
  EXPECT_TRUE(answers(longest));
}

TEST_F(AdminSocket, ARelativePathIsRemovedAfterAChangeOfDirectory) {
  const fs::path home = fs::current_path();
  fs::current_path(folder.path());
  Node node(osd_at("admin"));
  fs::current_path(home);
  EXPECT_TRUE(answers(path));
  node.stop();
  EXPECT_FALSE(fs::exists(path));
}

TEST_F(AdminSocket, MessengersFromOneConfigFileEachGetOne) {
  const Config config = *Config::load(
      {.path = folder.write("ceph.conf",
                            "[osd]\nms admin socket = " + folder.path("$name.$pid.asok") + "\n"),
       .entity = "osd.3"});
  const std::string first = folder.path("osd.3." + std::to_string(getpid()) + ".asok");
  const auto front = *Messenger::create({.config = config});
  const auto back = *Messenger::create({.config = config, .network = Network::cluster_network});
  must(front->start());
  must(back->start());
  EXPECT_EQ(json_field(ask(first, "json\n"), "network"), "\"public\"");
  front->shutdown();
  EXPECT_EQ(json_field(ask(first + ".1", "json\n"), "network"), "\"cluster\"");
  back->shutdown();
  EXPECT_FALSE(fs::exists(first) || fs::exists(first + ".1"));
}

TEST_F(AdminSocket, TakesARequestInPiecesAndRefusesNoise) {
  const Node node(osd_at(path));
  const UnixEnd typist = UnixEnd::dial(path);
  typist.write("prome");
  EXPECT_TRUE(answers(path));
  typist.write("theus 0\r\n");
  const std::string page = typist.read_to_end();
  EXPECT_TRUE(page.ends_with("\n# EOF\n"));
  EXPECT_TRUE(promtool_accepts(page));

  const UnixEnd terse = UnixEnd::dial(path);
  terse.write("json");
  shutdown(terse.descriptor(), SHUT_WR);
  EXPECT_EQ(json_field(terse.read_to_end(), "name"), "\"osd.0\"");

  for (const std::string& noise :
       Words{"\n", "jsonp\n", "json -1\n", "json 1 2\n", "json 99999999999999999999\n",
             "prometheus 1001\n", std::string(kAwkwardText), std::string(10'000, '\0'),
             "json 1" + std::string(100, ' ')}) {
    EXPECT_TRUE(ask(path, noise).starts_with("error: ")) << printable(noise);
  }
}

TEST_F(AdminSocket, ClientsThatSayOrReadNothingAreDroppedAndHoldNobodyUp) {
  Node node(osd_at(path));
  const ReservedPort port(test_ip());
  port.listen_in_silence();
  for (int i = 0; i < 100; ++i) {  // The page must be more than a socket holds.
    node->connect_to(EntityType::osd, port.address(), {.anonymous = true});
  }
  std::vector<UnixEnd> crowd;
  crowd.reserve(50);
  for (int i = 0; i < 50; ++i) {
    crowd.push_back(UnixEnd::dial(path));
  }
  UnixEnd::dial(path).write("prometheus\n");
  const UnixEnd deaf = UnixEnd::dial(path);
  deaf.write("prometheus\n");
  EXPECT_TRUE(answers(path));
  EXPECT_GE(std::ranges::count_if(crowd, &UnixEnd::hung_up), 50 - 32);
  await([&] { return deaf.hung_up() && std::ranges::all_of(crowd, &UnixEnd::hung_up); });
  const std::string part = deaf.read_to_end();
  EXPECT_TRUE(part.starts_with("# HELP") && !part.ends_with("# EOF\n"));
}

TEST_F(AdminSocket, DoesNotWakeWhileIdle) {
  await([] { return admin_thread().empty(); });  // A joined thread lingers in /proc.
  const Node node(osd_at(path));
  EXPECT_TRUE(answers(path));
  const std::string thread = admin_thread();
  const auto switches = [&] {
    const std::string status = read_file(thread + "/status");
    return status.substr(status.find("voluntary_ctxt_switches"));
  };
  await([&] { return contains(read_file(thread + "/status"), "S (sleeping)"); });
  // It may have been asleep on a lock, on its way back to waiting.
  EXPECT_TRUE(eventually(
      [&] {
        const std::string before = switches();
        std::this_thread::sleep_for(std::chrono::milliseconds(1100));
        return switches() == before;
      },
      std::chrono::seconds(10)));
}

TEST_F(AdminSocket, AForkedChildThatShutsDownLeavesItToTheParent) {
  std::optional<Node> node(osd_at(path));
  // A thread that is starting might hold a lock of a sanitizer, which the child would need.
  node->settle();
  EXPECT_TRUE(answers(path));
  await([] { return contains(read_file(admin_thread() + "/status"), "S (sleeping)"); });
  const pid_t child = fork();
  if (child == 0) {
    alarm(kPatience.count());
    node.reset();
    _exit(0);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(answers(path));
}

}  // namespace
}  // namespace msgr::test
