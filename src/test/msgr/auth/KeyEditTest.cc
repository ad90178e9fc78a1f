// What the steps of a rotation do to the file.

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <thread>

#include "msg/auth/KeyTable.h"
#include "msg/auth/Keyring.h"
#include "test/msgr/auth/Fixtures.h"

namespace msgr::test {
namespace {

const std::string kOld = "AQDH4y1rjflVOBAA6XTWiekWvmfhjkKmVxxsDg==";
const std::string kNew = "AQDH4y1rjflVOBAAAAAAiekWvmfhjkKmVxxsDg==";
const std::string kStrange = "AQDH4y1rjflVOBAABBBBiekWvmfhjkKmVxxsDg==";
const std::string kAtRest = "[osd.1]\n\tkey = " + kOld + "\n";
const std::string kPending = kAtRest + "\tpending key = " + kNew + "\n";
const std::string kRetired = "[osd.1]\n\tkey = " + kNew + "\n";
const std::string kSwitched = kRetired + "\tretiring key = " + kOld + "\n";

class KeyEdit : public testing::Test {
 protected:
  using Step = std::function<Result<KeyringEdit>(const std::string&, std::string_view)>;

  Step importing(const std::string& source) const {
    return [this, source](const std::string& path, std::string_view name) {
      return import_pending_key(path, name, files_.write("source", source));
    };
  }

  /// The file's text after the step, which must report truly whether it changed it.
  std::string after(const std::string& text, const Step& step) const {
    const Result<KeyringEdit> edit = step(files_.write("k", text), "osd.1");
    EXPECT_EQ(edit.error().message(), "");
    std::string result = read_file(path_);
    EXPECT_EQ(edit && *edit == KeyringEdit::changed, result != text);
    return result;
  }

  std::string refusal(const std::string& text, const Step& step) const {
    std::string message = step(files_.write("k", text), "osd.1").error().message();
    EXPECT_EQ(read_file(path_), text);
    EXPECT_FALSE(mentions(message, "kWvmfh"));
    return message;
  }

  Keyrings files_;
  std::string path_ = files_.path("k");
};

TEST_F(KeyEdit, EachStepLeadsToTheNextAndMayBeRepeated) {
  EXPECT_TRUE(after(kAtRest, add_pending_key).starts_with(kAtRest + "\tpending key = AQ"));
  EXPECT_EQ(after(kPending, add_pending_key), kPending);
  for (const std::string& source : {kPending, kSwitched}) {
    EXPECT_EQ(after(kAtRest, importing(source)), kPending);
    for (const std::string& later : {kPending, kSwitched}) {
      EXPECT_EQ(after(later, importing(source)), later);
    }
    EXPECT_TRUE(mentions(refusal(kRetired, importing(source)), "has finished here"));
  }
  EXPECT_EQ(after(kPending, switch_to_pending_key), kSwitched);
  EXPECT_EQ(after(kSwitched, switch_to_pending_key), kSwitched);
  EXPECT_EQ(*export_key(path_, "osd.1"), kSwitched);
  EXPECT_EQ(after(kSwitched, retire_old_key), kRetired);
  EXPECT_EQ(after(kRetired, retire_old_key), kRetired);
  EXPECT_EQ(after(kPending, cancel_pending_key), kAtRest);
  EXPECT_EQ(after(kAtRest, cancel_pending_key), kAtRest);
}

TEST_F(KeyEdit, ARotationKeepsTheTypeUnlessToldAnother) {
  const auto rotating_to = [](KeyType type) -> Step {
    return [type](const std::string& path, std::string_view name) {
      return add_pending_key_of_type(path, name, type);
    };
  };
  const std::string moving = after(kAtRest, rotating_to(KeyType::aes256k));
  EXPECT_TRUE(moving.starts_with(kAtRest + "\tpending key = Ag"));
  EXPECT_EQ(after(moving, rotating_to(KeyType::aes256k)), moving);
  EXPECT_EQ(after(moving, add_pending_key), moving);
  EXPECT_EQ(after(kAtRest, importing(moving)), moving);
  EXPECT_TRUE(mentions(refusal(moving, rotating_to(KeyType::aes)), "another type"));
  EXPECT_TRUE(mentions(refusal(kAtRest, rotating_to(KeyType{})), "no key type 0"));

  const std::string moved = after(after(moving, switch_to_pending_key), retire_old_key);
  EXPECT_TRUE(moved.starts_with("[osd.1]\n\tkey = Ag"));
  EXPECT_EQ(parse_keyring(moved, "moved")->at("osd.1").secret.size(), 32U);
  EXPECT_TRUE(after(moved, add_pending_key).starts_with(moved + "\tpending key = Ag"));
  EXPECT_TRUE(after(moved, rotating_to(KeyType::aes)).starts_with(moved + "\tpending key = AQ"));
}

TEST_F(KeyEdit, AStepOutOfOrderIsRefused) {
  EXPECT_TRUE(mentions(refusal(kSwitched, add_pending_key), "retire that first"));
  EXPECT_TRUE(mentions(refusal(kAtRest, switch_to_pending_key), "no pending key"));
  EXPECT_TRUE(mentions(refusal(kPending, retire_old_key), "switch every keyring first"));
  EXPECT_TRUE(mentions(refusal(kSwitched, cancel_pending_key), "finish the rotation"));
  EXPECT_TRUE(mentions(refusal(kAtRest, importing(kAtRest)), "has no pending key"));
  EXPECT_TRUE(mentions(refusal(kAtRest, importing("")), "source has no key for osd.1"));
  EXPECT_TRUE(mentions(refusal("[osd.1]\nkey=" + kStrange, importing(kPending)), "another key"));
  EXPECT_TRUE(mentions(refusal(kAtRest + "pending key=" + kStrange, importing(kPending)),
                       "another pending key"));
  EXPECT_TRUE(mentions(refusal(kSwitched, importing(kRetired + "pending key=" + kStrange)),
                       "retire that first"));
}

TEST_F(KeyEdit, KeepsAllOtherText) {
  const auto with_keys = [](const std::string& lines) {
    return "\xef\xbb\xbf# ours\r\n[osd.0]\r\nKEY='" + kOld + "'\r\n\r\n[osd.1] ; rack 2\r\n" +
           "  caps mon = \"allow \\\r\n r\"\r\n" + lines;
  };
  const std::string pending = after(with_keys("  key=\"" + kOld + "\" # why"), importing(kPending));
  EXPECT_EQ(pending, with_keys("  key = " + kOld + " # why\r\n  pending key = " + kNew));
  EXPECT_EQ(after(after(pending + " ; May\r\nauid = 0", switch_to_pending_key), retire_old_key),
            with_keys("  key = " + kNew + " # why\r\n  ; May\r\nauid = 0"));
  EXPECT_EQ(after(after(kPending + kPending, switch_to_pending_key), retire_old_key),
            kRetired + kRetired);
}

TEST_F(KeyEdit, AFileThatCannotBeEditedSafelyIsLeftAlone) {
  std::string utf16;
  for (const char letter : kAtRest) {
    utf16 += {letter, '\0'};
  }
  EXPECT_TRUE(mentions(refusal(utf16, add_pending_key), "UTF-8"));
  EXPECT_TRUE(mentions(refusal(kRetired + "retiring key = \\\n" + kOld, retire_old_key), "line 3"));
  EXPECT_TRUE(mentions(refusal(kAtRest + "[osd.2]\nkey = x", add_pending_key), "damaged"));
  EXPECT_TRUE(mentions(refusal("[osd.2]\nkey = " + kOld, add_pending_key), "no key for osd.1"));
  std::filesystem::create_hard_link(path_, files_.path("twin"));
  EXPECT_TRUE(mentions(refusal(kAtRest, add_pending_key), "hard links"));
  EXPECT_TRUE(
      mentions(add_pending_key(files_.path("absent"), "osd.1").error().message(), "No such"));
  EXPECT_FALSE(std::filesystem::exists(files_.path("absent")));
}

TEST_F(KeyEdit, KeepsTheModeTheOwnerAndALink) {
  files_.write("k", kPending);
  files_.write("k.msgr-new", "left by a crash");
  std::filesystem::create_symlink("k", files_.path("link"));
  ASSERT_EQ(::chmod(path_.c_str(), 0440), 0);
  std::ignore = ::chown(path_.c_str(), 167, 168);  // Only root may.
  struct stat before{};
  struct stat now{};
  ASSERT_EQ(::stat(path_.c_str(), &before), 0);
  ASSERT_TRUE(switch_to_pending_key(files_.path("link"), "osd.1"));
  ASSERT_EQ(::stat(path_.c_str(), &now), 0);
  EXPECT_EQ(std::tie(now.st_mode, now.st_uid, now.st_gid),
            std::tie(before.st_mode, before.st_uid, before.st_gid));
  EXPECT_EQ(read_file(path_), kSwitched);
  EXPECT_FALSE(std::filesystem::exists(files_.path("k.msgr-new")));
}

TEST_F(KeyEdit, AWriteThatStopsHalfwayLeavesNoTrace) {
  files_.write("k", kPending);
  rlimit old_limit{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &old_limit), 0);
  const rlimit limit{30, old_limit.rlim_max};
  const auto old_handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
  const Error error = switch_to_pending_key(path_, "osd.1").error();
  ::setrlimit(RLIMIT_FSIZE, &old_limit);
  std::signal(SIGXFSZ, old_handler);
  EXPECT_TRUE(mentions(error.message(), "File too large"));
  EXPECT_EQ(read_file(path_), kPending);
  EXPECT_FALSE(std::filesystem::exists(files_.path("k.msgr-new")));
}

TEST_F(KeyEdit, WritersAtOnceLoseNoEdit) {
  std::array<std::jthread, 4> writers;
  for (size_t writer = 0; writer < writers.size(); ++writer) {
    writers[writer] = std::jthread([this, writer] {
      for (size_t i = 0; i < 5; ++i) {
        const std::string name = "osd." + std::to_string(10 * writer + i);
        EXPECT_EQ(add_key(path_, name).message(), "");
        EXPECT_EQ(add_pending_key(path_, name).error().message(), "");
      }
    });
  }
  writers = {};
  const KeyTable keys = *read_keyring(path_);
  EXPECT_EQ(std::ranges::count_if(keys, [](const auto& named) { return !!named.second.pending; }),
            20);
}

}  // namespace
}  // namespace msgr::test
