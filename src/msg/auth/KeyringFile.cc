#include "msg/auth/KeyringFile.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "msg/config/Values.h"

namespace msgr {
namespace {

/// Two ticks of the slowest kernel clock.
constexpr std::chrono::milliseconds kFileTimeGrain{20};

/// If none exists, the whole text, for the error to name.
std::string first_existing_path(const std::string& paths) {
  if (::access(paths.c_str(), F_OK) == 0) {
    return paths;
  }
  for (std::string_view rest = paths; !rest.empty();) {
    const size_t end = std::min(rest.find(','), rest.size());
    if (std::string path(trimmed(rest.substr(0, end))); ::access(path.c_str(), F_OK) == 0) {
      return path;
    }
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return paths;
}

}  // namespace

Error missing_key_error(std::string_view path, std::string_view name) {
  return {Errc::permission_denied,
          fmt::format("the keyring {} has no key for {}; check the name, or copy its key there",
                      printable(path), printable(name))};
}

Result<std::shared_ptr<KeyringFile>> KeyringFile::open(const std::string& paths,
                                                       const Logger& log) {
  auto file = std::make_shared<KeyringFile>(first_existing_path(paths), log);
  const Stamp stamp = Stamp::of(file->path_);
  if (const Error error = file->load(stamp)) {
    return Error(error.code(), "keyring: " + error.message());
  }
  file->reloads_ = S_ISREG(stamp.mode);
  if ((stamp.mode & (S_IROTH | S_IWOTH)) != 0) {
    log.write(LogLevel::warning,
              fmt::format("the keyring {0} is open to every user; run chmod 600 {0}", file->path_));
  }
  return file;
}

Result<Key> KeyringFile::find(std::string_view name) {
  const std::lock_guard lock(mutex_);
  if (reloads_) {
    reload_if_changed();
  }
  const auto found = keys_.find(name);
  return found == keys_.end() ? Result<Key>(missing_key_error(path_, name)) : found->second;
}

KeyringFile::Stamp KeyringFile::Stamp::of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return {};
  }
  return {status.st_dev, status.st_ino, status.st_size,
          status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec, status.st_mode};
}

Error KeyringFile::load(const Stamp& stamp) {
  const auto age = std::chrono::system_clock::now().time_since_epoch() -
                   std::chrono::nanoseconds(stamp.changed_ns);
  stamp_ = stamp;
  stamp_settled_ = std::chrono::abs(age) > kFileTimeGrain;
  if (reloads_ && !S_ISREG(stamp.mode)) {
    return {Errc::io_error, printable(path_) + " is gone or out of reach; put it back"};
  }
  Result<KeyTable> keys = read_keyring(path_);
  if (!keys) {
    // A lack of descriptors passes without a change to the file.
    stamp_settled_ = stamp_settled_ && keys.error().code() != Errc::no_resources;
    return keys.error();
  }
  if (keys->empty()) {
    return {Errc::invalid_argument,
            printable(path_) + " holds no key; add one with `msgr keygen NAME`"};
  }
  keys_ = *std::move(keys);
  return {};
}

void KeyringFile::reload_if_changed() {
  const Stamp stamp = Stamp::of(path_);
  const bool changed = stamp != stamp_;
  if (!changed && stamp_settled_) {
    return;
  }
  const Error error = load(stamp);
  if (changed && error) {
    log_.write(LogLevel::warning, "keeping the old keys: " + error.message());
  } else if (changed) {
    log_.write(LogLevel::info, fmt::format("read {} keys from {}", keys_.size(), path_));
  }
}

}  // namespace msgr
