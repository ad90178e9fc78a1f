#include "msg/auth/KeyringFile.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <new>
#include <ranges>
#include <thread>

#include "msg/internal/Text.h"
#include "msg/os/QuietThread.h"

namespace msgr {
namespace {

/// Two ticks of the slowest kernel clock.
constexpr std::chrono::milliseconds kFileTimeGrain{20};
/// A file that changes without pause is taken as it is after this many waits, and readings.
constexpr int kMaxWaitsForWriter = 10;
constexpr int kMaxReadings = 2;

void run_waiters(const std::vector<std::weak_ptr<Task>>& waiters) {
  for (const std::weak_ptr<Task>& waiter : waiters) {
    try {
      if (const std::shared_ptr<Task> task = waiter.lock()) {
        (*task)();
      }
    } catch (const std::bad_alloc&) {
      continue;  // That handshake times out.
    }
  }
}

}  // namespace

std::string first_existing_path(const std::string& paths) {
  if (::access(paths.c_str(), F_OK) == 0) {
    return paths;
  }
  for (const auto item : std::views::split(paths, ',')) {
    if (std::string path(trimmed({item.begin(), item.end()})); ::access(path.c_str(), F_OK) == 0) {
      return path;
    }
  }
  return {};
}

Error missing_key_error(std::string_view path, std::string_view name) {
  return {Errc::permission_denied,
          fmt::format("the keyring {} has no key for {}; check the name, or copy its key there",
                      printable(path), printable(name))};
}

Result<std::shared_ptr<KeyringFile>> KeyringFile::open(const std::string& paths,
                                                       const Logger& log) {
  const std::string found = first_existing_path(paths);
  auto file = std::make_shared<KeyringFile>(found.empty() ? paths : found, log);
  Version first = file->read();
  if (first.error) {
    return Error(first.error.code(), "keyring: " + first.error.message());
  }
  file->keys_ = std::move(first.keys);
  file->stamp_ = first.stamp;
  file->settled_ = first.settled;
  file->reloads_ = S_ISREG(first.stamp.mode);
  ::sched_getaffinity(0, sizeof file->processors_, &file->processors_);
  if ((first.stamp.mode & (S_IROTH | S_IWOTH)) != 0) {
    log.write(LogLevel::warning,
              fmt::format("the keyring {0} is open to every user; run chmod 600 {0}", file->path_));
  }
  return file;
}

bool KeyringFile::is_current() const {
  if (!reloads_) {
    return true;
  }
  const Stamp stamp = Stamp::of(path_);
  const std::lock_guard lock(mutex_);
  return settled_ && stamp == stamp_;
}

void KeyringFile::reload(std::weak_ptr<Task> then) {
  std::unique_lock lock(mutex_);
  if (waiters_.size() == waiters_.capacity()) {
    // Handshakes come and go while a reading hangs. The spare room keeps these sweeps rare.
    std::erase_if(waiters_, [](const std::weak_ptr<Task>& waiter) { return waiter.expired(); });
    waiters_.reserve(2 * waiters_.size());
  }
  waiters_.push_back(std::move(then));
  if (reloading_) {
    return;
  }
  Result<std::thread> thread = start_quiet_thread(
      "msgr-keyring", [self = shared_from_this()] { self->reload_while_asked(); });
  if (thread) {
    thread->detach();
    reloading_ = true;
    return;
  }
  outcome_ = {LogLevel::warning, "keeping the old keys: " + thread.error().message()};
  const std::vector<std::weak_ptr<Task>> waiters = std::exchange(waiters_, {});
  lock.unlock();
  run_waiters(waiters);
}

void KeyringFile::log_outcome() {
  std::unique_lock lock(mutex_);
  const auto outcome = std::exchange(outcome_, {});
  lock.unlock();
  if (outcome) {
    log_.write(outcome->first, outcome->second);
  }
}

Result<Key> KeyringFile::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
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

bool KeyringFile::Stamp::is_settled() const {
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_ns);
  return std::chrono::abs(age) > kFileTimeGrain;
}

KeyringFile::Version KeyringFile::read() const {
  for (int reading = 1;; ++reading) {
    // Waiting for a writer to finish also keeps half a file from passing for the whole.
    Version version{.stamp = Stamp::of(path_)};
    for (int wait = 0; wait < kMaxWaitsForWriter && !version.stamp.is_settled(); ++wait) {
      std::this_thread::sleep_for(kFileTimeGrain);
      version.stamp = Stamp::of(path_);
    }
    version.settled = version.stamp.is_settled();
    if (reloads_ && !S_ISREG(version.stamp.mode)) {
      version.error = {Errc::io_error, printable(path_) + " is gone or out of reach; put it back"};
      return version;
    }
    Result<KeyTable> keys = read_keyring(path_);
    if (reading < kMaxReadings && Stamp::of(path_) != version.stamp) {
      continue;
    }
    if (!keys) {
      version.error = keys.error();
      // A lack of descriptors or memory passes without a change to the file.
      version.settled = version.settled && version.error.code() != Errc::no_resources;
    } else if (keys->empty()) {
      version.error = {Errc::invalid_argument,
                       printable(path_) + " holds no key; add one with `msgr keygen NAME`"};
    } else {
      version.keys = *std::move(keys);
    }
    return version;
  }
}

void KeyringFile::adopt(Version version) {
  auto outcome =
      version.error
          ? std::pair(LogLevel::warning, "keeping the old keys: " + version.error.message())
          : std::pair(LogLevel::info,
                      fmt::format("read {} keys from {}", version.keys.size(), path_));
  const std::lock_guard lock(mutex_);
  if (version.stamp != stamp_) {
    outcome_ = std::move(outcome);
  }
  stamp_ = version.stamp;
  settled_ = version.settled;
  if (!version.error) {
    keys_.swap(version.keys);  // The old ones go with `version`, after the lock.
  }
}

void KeyringFile::reload_while_asked() {
  ::sched_setaffinity(0, sizeof processors_, &processors_);
  // The waiters are taken before the look at the file, so each sees all that came before its call.
  for (auto waiters = take_waiters(); !waiters.empty(); waiters = take_waiters()) {
    try {
      if (!is_current()) {
        adopt(read());
      }
    } catch (const std::bad_alloc&) {
      const std::lock_guard lock(mutex_);
      settled_ = false;  // The old keys serve, and the next handshake tries again.
    }
    run_waiters(waiters);
  }
}

std::vector<std::weak_ptr<Task>> KeyringFile::take_waiters() {
  const std::lock_guard lock(mutex_);
  reloading_ = !waiters_.empty();
  return std::exchange(waiters_, {});
}

}  // namespace msgr
