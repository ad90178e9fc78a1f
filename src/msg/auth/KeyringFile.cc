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
/// A file that keeps changing is taken as it is after this many waits and this many readings.
constexpr int kMaxWaitsForWriter = 10;
constexpr int kMaxReadings = 2;

void run_held_tasks(const std::vector<std::weak_ptr<Task>>& held_tasks) {
  for (const std::weak_ptr<Task>& held : held_tasks) {
    try {
      if (const std::shared_ptr<Task> task = held.lock()) {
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
  Reading first = file->read();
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
  const FileStamp stamp = FileStamp::of(path_);
  const std::lock_guard lock(mutex_);
  return settled_ && stamp == stamp_;
}

void KeyringFile::reload(std::weak_ptr<Task> then) {
  std::unique_lock lock(mutex_);
  if (held_tasks_.size() == held_tasks_.capacity()) {
    // Handshakes come and go while a reading hangs. The spare room keeps these sweeps rare.
    std::erase_if(held_tasks_, [](const std::weak_ptr<Task>& held) { return held.expired(); });
    held_tasks_.reserve(2 * held_tasks_.size());
  }
  held_tasks_.push_back(std::move(then));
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
  const std::vector<std::weak_ptr<Task>> held_tasks = std::exchange(held_tasks_, {});
  lock.unlock();
  run_held_tasks(held_tasks);
}

void KeyringFile::log_outcome() {
  std::unique_lock lock(mutex_);
  const auto outcome = std::exchange(outcome_, {});
  lock.unlock();
  if (outcome) {
    log_.write(outcome->first, outcome->second);
  }
}

Result<KeyEntry> KeyringFile::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = keys_.find(name);
  return found == keys_.end() ? Result<KeyEntry>(missing_key_error(path_, name)) : found->second;
}

KeyringFile::FileStamp KeyringFile::FileStamp::of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return {};
  }
  return {status.st_dev, status.st_ino, status.st_size,
          status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec, status.st_mode};
}

bool KeyringFile::FileStamp::is_settled() const {
  const auto age =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::nanoseconds(changed_ns);
  return std::chrono::abs(age) > kFileTimeGrain;
}

KeyringFile::Reading KeyringFile::read() const {
  for (int attempt = 1;; ++attempt) {
    // Waiting for a writer to finish also keeps half a file from passing for the whole.
    Reading reading{.stamp = FileStamp::of(path_)};
    for (int wait = 0; wait < kMaxWaitsForWriter && !reading.stamp.is_settled(); ++wait) {
      std::this_thread::sleep_for(kFileTimeGrain);
      reading.stamp = FileStamp::of(path_);
    }
    reading.settled = reading.stamp.is_settled();
    if (reloads_ && !S_ISREG(reading.stamp.mode)) {
      reading.error = {Errc::io_error, printable(path_) + " is gone or out of reach; put it back"};
      return reading;
    }
    Result<KeyTable> keys = read_keyring(path_);
    if (attempt < kMaxReadings && FileStamp::of(path_) != reading.stamp) {
      continue;
    }
    if (!keys) {
      reading.error = keys.error();
      // A lack of descriptors or memory passes without a change to the file.
      reading.settled = reading.settled && reading.error.code() != Errc::no_resources;
    } else if (keys->empty()) {
      reading.error = {Errc::invalid_argument,
                       printable(path_) + " holds no key; add one with `msgr keygen NAME`"};
    } else {
      reading.keys = *std::move(keys);
    }
    return reading;
  }
}

void KeyringFile::adopt(Reading reading) {
  auto outcome =
      reading.error
          ? std::pair(LogLevel::warning, "keeping the old keys: " + reading.error.message())
          : std::pair(LogLevel::info,
                      fmt::format("read {} keys from {}", reading.keys.size(), path_));
  const std::lock_guard lock(mutex_);
  if (reading.stamp != stamp_) {
    outcome_ = std::move(outcome);
  }
  stamp_ = reading.stamp;
  settled_ = reading.settled;
  if (!reading.error) {
    keys_.swap(reading.keys);  // The old ones go with `reading`, after the lock.
  }
}

void KeyringFile::reload_while_asked() {
  ::sched_setaffinity(0, sizeof processors_, &processors_);
  // The tasks are taken before the file is checked, so each sees every change made before its call.
  for (auto held_tasks = take_held_tasks(); !held_tasks.empty(); held_tasks = take_held_tasks()) {
    try {
      if (!is_current()) {
        adopt(read());
      }
    } catch (const std::bad_alloc&) {
      const std::lock_guard lock(mutex_);
      settled_ = false;  // The old keys serve, and the next handshake tries again.
    }
    run_held_tasks(held_tasks);
  }
}

std::vector<std::weak_ptr<Task>> KeyringFile::take_held_tasks() {
  const std::lock_guard lock(mutex_);
  reloading_ = !held_tasks_.empty();
  return std::exchange(held_tasks_, {});
}

}  // namespace msgr
