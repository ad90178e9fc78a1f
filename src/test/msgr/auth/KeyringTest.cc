#include "msg/auth/Keyring.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <thread>

#include "msg/auth/KeyringFile.h"
#include "test/msgr/auth/Fixtures.h"

namespace msgr::test {
namespace {

// From ceph-authtool, and the secret in it.
const std::string kCephKey = "AQDH4y1rjflVOBAA6XTWiekWvmfhjkKmVxxsDg==";
constexpr std::string_view kCephSecret =
    "\xe9\x74\xd6\x89\xe9\x16\xbe\x67\xe1\x8e\x42\xa6\x57\x1c\x6c\x0e";
const std::string kOtherKey = "AQDH4y1rjflVOBAAAAAAiekWvmfhjkKmVxxsDg==";
const std::string kCephKeyring = "[mon.]\n\tkey = " + kCephKey + "\n\tcaps mon = \"allow *\"\n";

unsigned mode_of(const std::string& path) {
  return static_cast<unsigned>(std::filesystem::status(path).permissions());
}

/// Looks as a handshake does.
Result<KeyEntry> find_current(KeyringFile& file, std::string_view name) {
  if (!file.is_current()) {
    std::promise<void> reloaded;
    const std::future<void> done = reloaded.get_future();
    const auto then = std::make_shared<Task>(
        [reloaded = std::move(reloaded)]() mutable { reloaded.set_value(); });
    file.reload(then);
    done.wait();
    file.log_outcome();
  }
  return file.find(name);
}

std::string secret_in(KeyringFile& file, std::string_view name) {
  const Result<KeyEntry> key = find_current(file, name);
  return key ? std::string(as_text(key->secret.bytes())) : "none";
}

TEST(Keyring, ReadsCephsFormatAsPeopleSaveIt) {
  for (const std::string& text : {
           kCephKeyring,
           "\xef\xbb\xbf[mon.]\r\nkey=" + kCephKey + "\r\n",
           "# keys\n[ mon. ]\n  KEY = \"" + kCephKey + "\" ; quoted\n  auid = 0",
           kCephKeyring + kCephKeyring,
       }) {
    const Result<KeyTable> keys = parse_keyring(text, "k");
    ASSERT_TRUE(keys) << keys.error().message();
    EXPECT_EQ(keys->size(), 1U);
    EXPECT_EQ(as_text(keys->at("mon.").secret.bytes()), kCephSecret);
  }
}

TEST(Keyring, ReadsASecondKeyButNeverAlone) {
  for (const char* label : {"pending key", "pending_key", "Pending  Key", "retiring key"}) {
    const std::string second = "[mon.]\n" + (label + (" = " + kOtherKey)) + "\n";
    const KeyEntry keys = parse_keyring(second + kCephKeyring, "k")->at("mon.");
    EXPECT_EQ(as_text(keys.secret.bytes()), kCephSecret);
    EXPECT_TRUE(keys.second() && keys.second() != keys.current());
    EXPECT_EQ(keys.old.has_value(), label[0] == 'r');
    EXPECT_TRUE(parse_keyring(second, "k")->empty());
  }
}

TEST(Keyring, LinesThatTheFirstReleaseIgnoredStopNoDaemonAndLetNobodyIn) {
  for (const std::string& line :
       {"old key = " + kOtherKey, std::string("pending key = ask Monday")}) {
    const KeyEntry keys = parse_keyring(kCephKeyring + line, "k")->at("mon.");
    EXPECT_FALSE(keys.second()) << line;
  }
}

TEST(Keyring, ErrorsNameTheLineAndNeverQuoteAKey) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {kCephKey, "k:1: a keyring starts with a name"},
      {"[mon.]\nkey = " + kCephKey.substr(0, 36), "k:2: the key of mon. is damaged"},
      {"[mon.]\nkey = " + kCephKey.substr(1), "k:2: the key of mon. is damaged"},
      {"[mon.]\nkey = !" + kCephKey.substr(1), "k:2: the key of mon. is damaged"},
      {"[mon.]\nkey = " + kCephKey + kCephKey, "k:2: the key of mon. is damaged"},
      {"[mon.]\nkey =", "k:2: the key of mon. is damaged"},
      {"[mon.]\nkey = AAAAAAAAAAAAAAAA", "k:2: the key of mon. is damaged"},  // An empty secret.
      {"[admin]\nkey = " + kCephKey, "k:2: 'admin' is not a name"},
      {kCephKeyring + "key = " + kOtherKey, "k:4: mon. has two different keys"},
      {kCephKeyring + "pending key = " + kOtherKey.substr(1), "k:4: the pending key of mon. is"},
      {kCephKeyring + "retiring key = " + kOtherKey + "\nretiring key = " + kCephKey,
       "different retiring keys"},
      {kCephKeyring + "retiring key = " + kOtherKey + "\npending key = " + kOtherKey,
       "k:5: mon. has both"},
  };
  for (const auto& [text, reason] : cases) {
    const std::string message = parse_keyring(text, "k", BadSecondKey::refused).error().message();
    EXPECT_TRUE(mentions(message, reason));
    EXPECT_FALSE(mentions(message, "kWvmfh"));
  }
}

TEST(Keyring, NewKeysAreDistinctAndPrivate) {
  const Keyrings files;
  const mode_t old_mask = ::umask(0);
  const std::string path = files.generate("k", {"osd.1", "client.a"});
  ::umask(old_mask);
  EXPECT_EQ(mode_of(path), 0600U);
  EXPECT_EQ(*key_names(path), (Words{"client.a", "osd.1"}));
  const KeyTable keys = *read_keyring(path);
  EXPECT_NE(as_text(keys.at("osd.1").secret.bytes()), as_text(keys.at("client.a").secret.bytes()));
}

TEST(Keyring, AddingKeepsTheOldTextAndALink) {
  const Keyrings files;
  for (const std::string& text :
       {kCephKeyring, kCephKeyring + "# no newline", kCephKeyring + "caps osd = \\",
        kCephKeyring + "caps osd = \\\n"}) {
    const std::string path = files.write("k", text);
    ::chmod(path.c_str(), 0644);
    std::filesystem::remove(files.path("link"));
    std::filesystem::create_symlink(path, files.path("link"));
    files.generate("link", {"client.a"});
    EXPECT_TRUE(read_file(path).starts_with(text));
    EXPECT_EQ(*key_names(path), (Words{"client.a", "mon."}));
    EXPECT_EQ(mode_of(path), 0600U);
  }
}

TEST(Keyring, ARefusedAdditionChangesNothing) {
  const Keyrings files;
  std::string utf16;
  for (const char letter : kCephKeyring) {
    utf16 += {letter, '\0'};
  }
  const std::vector<std::array<std::string, 3>> cases = {
      {kCephKeyring, "mon.", "has one already"},
      {kCephKeyring, "admin", "is not a name"},
      {kCephKeyring, "client.a]\nkey = x", "is not a name"},
      {kCephKeyring, "client." + std::string(300, 'a'), "is not a name"},
      {"[global]\nfsid = 1\n", "client.a", "'global' is not a name"},
      {utf16, "client.a", "UTF-8"},
  };
  for (const auto& [text, name, reason] : cases) {
    const std::string path = files.write("k", text);
    EXPECT_TRUE(mentions(add_key(path, name).message(), reason));
    EXPECT_EQ(read_file(path), text);
  }
  ASSERT_EQ(::mkfifo(files.path("pipe").c_str(), 0600), 0);
  EXPECT_TRUE(mentions(add_key(files.path("pipe"), "client.a").message(), "regular file"));
  EXPECT_TRUE(mentions(add_key(files.path("no/k"), "client.a").message(), "No such file"));
}

TEST(Keyring, AWriteThatStopsHalfwayIsUndone) {
  const Keyrings files;
  const std::string path = files.write("k", kCephKeyring);
  rlimit old_limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &old_limit), 0);
  const rlimit limit{kCephKeyring.size() + 30, old_limit.rlim_max};
  const auto old_handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
  const Error error = add_key(path, "client.a");
  ::setrlimit(RLIMIT_FSIZE, &old_limit);
  std::signal(SIGXFSZ, old_handler);
  EXPECT_TRUE(mentions(error.message(), "File too large"));
  EXPECT_EQ(read_file(path), kCephKeyring);
}

TEST(Keyring, WritersAtOnceLoseNoKeyAndMakeNoneTwice) {
  const Keyrings files;
  std::atomic<int> added = 0;
  {
    std::array<std::jthread, 4> writers;
    for (std::jthread& writer : writers) {
      writer = std::jthread([&] {
        for (int i = 0; i < 10; ++i) {
          added += add_key(files.path("k"), "osd." + std::to_string(i)) ? 0 : 1;
        }
      });
    }
  }
  EXPECT_EQ(added, 10);
  EXPECT_EQ(key_names(files.path("k"))->size(), 10U);
}

TEST(Keyring, ExportGivesOneKeyAsCephWritesIt) {
  const Keyrings files;
  const std::string path = files.write("k", kCephKeyring + "[osd.1]\nkey = " + kOtherKey);
  EXPECT_EQ(*export_key(path, "mon."), "[mon.]\n\tkey = " + kCephKey + "\n");
  EXPECT_TRUE(mentions(export_key(path, "osd.2").error().message(), "no key for osd.2"));
}

TEST(KeyringFile, SeesEveryChangeAtOnce) {
  const Keyrings files;
  const auto file = *KeyringFile::open(files.write("k", kCephKeyring), Logger());
  for (int round = 0; round < 20; ++round) {  // Same size, same inode, often the same clock tick.
    files.write("k", "[mon.]\nkey = " + (round % 2 == 0 ? kCephKey : kOtherKey));
    EXPECT_EQ(secret_in(*file, "mon.") == kCephSecret, round % 2 == 0);
  }
  std::filesystem::rename(files.generate("next", {"osd.1"}), files.path("k"));
  EXPECT_TRUE(find_current(*file, "osd.1"));
  EXPECT_FALSE(find_current(*file, "mon."));
}

TEST(KeyringFile, ABrokenReloadKeepsTheOldKeysAndWarnsOnce) {
  const Keyrings files;
  CapturedLog log;
  const auto file = *KeyringFile::open(files.write("k", kCephKeyring), Logger(log.sink()));
  size_t warnings = 0;
  const auto expect_old_keys = [&](std::string_view reason) {
    EXPECT_EQ(secret_in(*file, "mon."), kCephSecret);
    EXPECT_EQ(secret_in(*file, "mon."), kCephSecret);
    EXPECT_EQ(log.lines(), ++warnings);
    EXPECT_TRUE(mentions(log.text(), reason));
  };
  files.write("k", "[mon.]\nkey = AQDH");
  expect_old_keys("k:2: the key of mon. is damaged");
  files.write("k", "");
  expect_old_keys("holds no key");
  std::filesystem::resize_file(files.path("k"), kMaxKeyringBytes + 1);
  expect_old_keys("larger than");
  std::filesystem::remove(files.path("k"));
  expect_old_keys("is gone");

  files.generate("k", {"osd.1"});
  EXPECT_TRUE(find_current(*file, "osd.1"));
}

TEST(KeyringFile, TakesTheFirstOfAListThatExists) {
  const Keyrings files;
  const std::string list = files.path("absent") + ", " + files.write("k", kCephKeyring) + "," +
                           files.generate("last", {"osd.1"});
  EXPECT_EQ((*KeyringFile::open(list, Logger()))->path(), files.path("k"));
}

TEST(KeyringFile, WarnsOfAFileThatAllMayRead) {
  const Keyrings files;
  CapturedLog log;
  ::chmod(files.write("k", kCephKeyring).c_str(), 0644);
  EXPECT_TRUE(KeyringFile::open(files.path("k"), Logger(log.sink())));
  EXPECT_TRUE(mentions(log.text(), "chmod 600"));
}

}  // namespace
}  // namespace msgr::test
