#include "msg/auth/Keyring.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <ranges>

#include "msg/Log.h"
#include "msg/auth/AuthName.h"
#include "msg/auth/KeyTable.h"
#include "msg/auth/KeyringFile.h"
#include "msg/os/Descriptor.h"

namespace msgr {
namespace {

Error write_refusal(const std::string& action, const std::string& reason) {
  return {Errc::invalid_argument, action + ": " + reason};
}

/// The lock keeps other writers out until the file is closed.
Result<Secret> lock_and_read(const Descriptor& file, const std::string& action) {
  struct stat status{};
  if (!file || TEMP_FAILURE_RETRY(::flock(file.get(), LOCK_EX)) != 0 ||
      ::fstat(file.get(), &status) != 0) {
    return Error::from_errno(errno, action);
  }
  if (!S_ISREG(status.st_mode) || std::cmp_greater(status.st_size, kMaxKeyringBytes)) {
    return write_refusal(action,
                         fmt::format("a keyring is a regular file of at most {} MiB; name another",
                                     kMaxKeyringBytes >> 20U));
  }
  Secret text(static_cast<size_t>(status.st_size));
  const ssize_t count = ::pread(file.get(), text.mutable_bytes().data(), text.size(), 0);
  if (count != status.st_size) {
    return Error::from_errno(count < 0 ? errno : EIO, action);
  }
  return text;
}

/// The file grows in place, so that it keeps its owner, its links and its comments, and no crash
/// can lose a key. After a failure it is cut back to `old_size`.
Error append_to_keyring(const Descriptor& file, size_t old_size, Bytes text,
                        const std::string& action) {
  if (::fchmod(file.get(), 0600) != 0) {
    return Error::from_errno(errno, action);
  }
  ssize_t count = 0;
  while (!text.empty() && (count = ::write(file.get(), text.data(), text.size())) > 0) {
    text = text.subspan(static_cast<size_t>(count));
  }
  if (text.empty() && ::fsync(file.get()) == 0) {
    return {};
  }
  Error error = Error::from_errno(errno, action);
  if (::ftruncate(file.get(), static_cast<off_t>(old_size)) != 0) {
    return {error.code(), error.message() + "; remove the unfinished section at its end"};
  }
  return error;
}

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

  const std::string action = "cannot add a key to " + printable(path);
  const Descriptor file(
      ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600));
  const Result<Secret> old_text = lock_and_read(file, action);
  if (!old_text) {
    return old_text.error();
  }
  const Result<KeyTable> old_keys = parse_keyring(as_text(old_text->bytes()), path);
  if (!old_keys) {
    return old_keys.error();
  }
  if (old_keys->contains(name)) {
    return write_refusal(
        action, fmt::format("{} has one already; to replace it, remove its section", name));
  }

  // The blank line also ends a last line that has no newline, or that ends in a backslash.
  const std::string_view gap = old_text->empty()                            ? ""
                               : as_text(old_text->bytes()).ends_with('\n') ? "\n"
                                                                            : "\n\n";
  const Secret new_text = join_secret({old_text->bytes(), as_bytes(gap), section.bytes()});
  if (new_text.size() > kMaxKeyringBytes) {
    return write_refusal(action, "it is full; remove the keys that are out of use");
  }
  if (const auto keys = parse_keyring(as_text(new_text.bytes()), path);
      !keys || !keys->contains(name)) {
    return write_refusal(action, "save it as UTF-8 first");
  }
  return append_to_keyring(file, old_text->size(), new_text.bytes().subspan(old_text->size()),
                           action);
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
  const auto names = std::views::keys(*keys);
  return std::vector<std::string>(names.begin(), names.end());
}

}  // namespace msgr
