#include <sys/stat.h>

#include "test/msgr/tools/Command.h"

namespace msgr::test {
namespace {

Finished run_keygen(const std::string& keyring, const Words& arguments) {
  return run(bare_command(Words{"keygen", "--keyring", keyring} + arguments));
}

TEST(Keys, KeygenWritesAPrivateFileAndNeverReplacesAKey) {
  const TempFolder folder;
  const std::string path = folder.path("keyring");
  const Finished made =
      run(Words{"env", "-C", folder.path()} + bare_command({"keygen", "client.a"}));
  ASSERT_EQ(made.status, 0) << made;
  EXPECT_EQ(made.out, "added a key for client.a to keyring\n");
  struct stat file{};
  ASSERT_EQ(stat(path.c_str(), &file), 0);
  EXPECT_EQ(file.st_mode & 0777U, 0600U);

  const std::string text = read_file(path);
  EXPECT_TRUE(contains(text, "[client.a]"));
  EXPECT_TRUE(failed_with(run_keygen(path, {"client.a"}), "client.a"));
  EXPECT_TRUE(failed_with(run_keygen(path, {"client.b", "--export"}), "client.b"));
  EXPECT_EQ(read_file(path), text);
}

TEST(Keys, KeygenMakesTheTypeThatItIsTold) {
  const TempFolder folder;
  const std::string path = folder.path("keyring");
  const auto keys_after = [&](const Words& arguments) {
    const Finished finished = run_keygen(path, arguments);
    EXPECT_EQ(finished.status, 0) << finished;
    return run_keygen(path, {arguments.at(0), "--export"}).out;
  };
  EXPECT_TRUE(contains(keys_after({"client.a"}), "key = AQ"));
  EXPECT_TRUE(contains(keys_after({"client.b", "--key-type", "aes256k"}), "key = Ag"));
  EXPECT_TRUE(contains(keys_after({"client.b", "--rotate"}), "pending key = Ag"));
  EXPECT_TRUE(
      contains(keys_after({"client.a", "--rotate", "--key-type=aes256k"}), "pending key = Ag"));

  const std::string text = read_file(path);
  EXPECT_TRUE(failed_with(run_keygen(path, {"client.c", "--key-type", "aes256"}), "aes256k"));
  EXPECT_TRUE(
      failed_with(run_keygen(path, {"client.a", "--switch", "--key-type", "aes"}), "--key-type"));
  EXPECT_EQ(read_file(path), text);
}

TEST(Keys, OnlyAClientWithTheRightKeyGetsIn) {
  const TempFolder folder;
  const std::string servers = folder.path("servers");
  const std::string wrong = folder.path("wrong");
  ASSERT_EQ(run_keygen(servers, {"client.a"}).status, 0);
  ASSERT_EQ(run_keygen(wrong, {"client.a"}).status, 0);
  const std::string right =
      folder.write("right", run_keygen(servers, {"client.a", "--export"}).out);
  const Server server({"--keyring", servers});
  const Words ping = client_command("ping", server.address, {"--name", "client.a"});

  const Finished admitted = run(ping + Words{"--keyring", right});
  EXPECT_EQ(admitted.status, 0) << admitted;
  EXPECT_TRUE(contains(admitted.out, "secure mode"));

  for (const Words& keyring : {Words{"--keyring", wrong}, Words{}}) {
    const Finished refused = run(ping + keyring);
    EXPECT_TRUE(failed_with(refused, "key"));
    EXPECT_FALSE(contains(refused.err, "timed out"));
  }
  EXPECT_TRUE(failed_with(run(ping + Words{"--keyring", folder.path("absent")}), "absent"));
}

TEST(Keys, ARotationLetsTheClientInAtEveryStepAndEndsTheOldKey) {
  const TempFolder folder;
  const std::string servers = folder.path("servers");
  ASSERT_EQ(run_keygen(servers, {"client.a"}).status, 0);
  const std::string clients = folder.write("clients", read_file(servers));
  const std::string stale = folder.write("stale", read_file(servers));
  const Server server({"--keyring", servers});
  const Words ping = client_command("ping", server.address, {"--name", "client.a", "--count", "1"});
  const auto step = [&](const std::string& keyring, const Words& flags) {
    const Finished first = run_keygen(keyring, Words{"client.a"} + flags);
    EXPECT_EQ(first.status, 0) << first;
    EXPECT_FALSE(contains(first.out, "nothing changed"));
    const Finished again = run_keygen(keyring, Words{"client.a"} + flags);
    EXPECT_EQ(again.status, 0) << again;
    EXPECT_TRUE(contains(again.out, "nothing changed"));
    const Finished admitted = run(ping + Words{"--keyring", clients});
    EXPECT_EQ(admitted.status, 0) << admitted;
  };

  step(servers, {"--rotate"});
  step(servers, {"--cancel"});
  step(servers, {"--rotate"});
  EXPECT_TRUE(failed_with(run_keygen(servers, {"client.a", "--retire"}), "switch"));
  EXPECT_EQ(run_keygen(servers, {"client.a", "--switch", "--retire"}).status, 2);
  step(clients,
       {"--import", folder.write("new", run_keygen(servers, {"client.a", "--export"}).out)});
  step(servers, {"--switch"});
  step(clients, {"--switch"});
  step(servers, {"--retire"});
  step(clients, {"--retire"});
  EXPECT_TRUE(failed_with(run(ping + Words{"--keyring", stale}), "key is wrong"));
}

}  // namespace
}  // namespace msgr::test
