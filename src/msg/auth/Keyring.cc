#include "msg/auth/Keyring.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "msg/Log.h"
#include "msg/auth/AuthName.h"
#include "msg/auth/KeyTable.h"
#include "msg/auth/KeyringFile.h"

namespace msgr {
namespace {

/// A keyring, locked against other writers. It grows in place, so that it keeps its owner, its
/// links and its comments, and no crash can lose a key.
class KeyringAppender {
 public:
  explicit KeyringAppender(std::string path)
      : path_(std::move(path)),
        descriptor_(::open(path_.c_str(),
                           O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600)) {
  }
  KeyringAppender(const KeyringAppender&) = delete;
  KeyringAppender& operator=(const KeyringAppender&) = delete;
  ~KeyringAppender() {
    if (descriptor_ >= 0) {
      ::close(descriptor_);
    }
  }

  Result<Secret> lock_and_read() {
    struct stat status{};
    if (descriptor_ < 0 || !lock() || ::fstat(descriptor_, &status) != 0) {
      return failure(errno);
    }
    if (!S_ISREG(status.st_mode) || std::cmp_greater(status.st_size, kMaxKeyringBytes)) {
      return refusal(fmt::format("a keyring is a regular file of at most {} MiB; name another",
                                 kMaxKeyringBytes >> 20U));
    }
    Secret text(static_cast<size_t>(status.st_size));
    const ssize_t count = ::pread(descriptor_, text.mutable_bytes().data(), text.size(), 0);
    if (count != status.st_size) {
      return failure(count < 0 ? errno : EIO);
    }
    size_ = status.st_size;
    return text;
  }

  Error append(Bytes text) {
    if (::fchmod(descriptor_, 0600) != 0) {
      return failure(errno);
    }
    if (write_all(text) && ::fsync(descriptor_) == 0) {
      return {};
    }
    Error error = failure(errno);
    if (::ftruncate(descriptor_, size_) != 0) {
      return {error.code(), error.message() + "; remove the unfinished section at its end"};
    }
    return error;
  }

  Error refusal(const std::string& reason) const {
    return {Errc::invalid_argument, action() + ": " + reason};
  }

 private:
  bool lock() const {
    while (::flock(descriptor_, LOCK_EX) != 0) {
      if (errno != EINTR) {
        return false;
      }
    }
    return true;
  }

  bool write_all(Bytes text) const {
    while (!text.empty()) {
      const ssize_t count = ::write(descriptor_, text.data(), text.size());
      if (count <= 0) {
        return false;
      }
      text = text.subspan(static_cast<size_t>(count));
    }
    return true;
  }

  std::string action() const { return "cannot add a key to " + printable(path_); }
  Error failure(int number) const { return Error::from_errno(number, action()); }

  std::string path_;
  int descriptor_;
  off_t size_ = 0;
};

}  // namespace

Error add_key(const std::string& path, std::string_view name) {
  if (Error error = check_auth_name(name)) {
    return error;
  }
  Result<Secret> secret = random_secret(kAesKeyBytes);
  if (!secret) {
    return secret.error();
  }
  const Secret section = format_key(
      name,
      {.created_seconds = static_cast<uint32_t>(std::time(nullptr)), .secret = *std::move(secret)});

  KeyringAppender file(path);
  const Result<Secret> old_text = file.lock_and_read();
  if (!old_text) {
    return old_text.error();
  }
  const Result<KeyTable> old_keys = parse_keyring(as_text(old_text->bytes()), path);
  if (!old_keys) {
    return old_keys.error();
  }
  if (old_keys->contains(name)) {
    return file.refusal(fmt::format("{} has one already; to replace it, remove its section", name));
  }

  // The blank line also ends a last line that has no newline, or that ends in a backslash.
  const std::string_view gap = old_text->empty()                            ? ""
                               : as_text(old_text->bytes()).ends_with('\n') ? "\n"
                                                                            : "\n\n";
  const Secret new_text = join_secret({old_text->bytes(), as_bytes(gap), section.bytes()});
  if (new_text.size() > kMaxKeyringBytes) {
    return file.refusal("it is full; remove the keys that are out of use");
  }
  if (const auto keys = parse_keyring(as_text(new_text.bytes()), path);
      !keys || !keys->contains(name)) {
    return file.refusal("save it as UTF-8 first");
  }
  return file.append(new_text.bytes().subspan(old_text->size()));
}

Result<std::string> export_key(const std::string& path, std::string_view name) {
  const Result<KeyTable> keys = read_keyring(path);
  if (!keys) {
    return keys.error();
  }
  const auto found = keys->find(name);
  if (found == keys->end()) {
    return missing_key_error(path, name);
  }
  return std::string(as_text(format_key(name, found->second).bytes()));
}

Result<std::vector<std::string>> key_names(const std::string& path) {
  const Result<KeyTable> keys = read_keyring(path);
  if (!keys) {
    return keys.error();
  }
  std::vector<std::string> names;
  for (const auto& [name, key] : *keys) {
    names.push_back(name);
  }
  return names;
}

}  // namespace msgr
