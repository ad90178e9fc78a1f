#pragma once

#include <sched.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "msg/Callback.h"
#include "msg/Log.h"
#include "msg/auth/KeyTable.h"

namespace msgr {

/// The keys in a file that may change. While the file is missing, empty or broken, the last good
/// keys stay. Thread-safe.
///
/// After open(), each reload runs on a short-lived thread, which reads the file and frees the old
/// keys. That thread shares the ownership of this object, so nobody ever waits for it to end.
class KeyringFile : public std::enable_shared_from_this<KeyringFile> {
 public:
  /// `paths` is the option `keyring`.
  static Result<std::shared_ptr<KeyringFile>> open(const std::string& paths, const Logger& log);

  KeyringFile(std::string path, Logger log) : path_(std::move(path)), log_(std::move(log)) {}

  /// Whether the keys in memory are those of the file. It costs one stat().
  bool is_current() const;
  /// Reads the file if it has changed, and then runs `then` on the reading thread, unless its
  /// owner has dropped it.
  void reload(std::weak_ptr<Task> then);
  /// Logs the outcome of the last reload, once. The reading thread must not do so itself, since it
  /// may outlive the messenger and whatever the log's sink refers to.
  void log_outcome();

  /// Looks at the keys in memory, and not at the file.
  Result<KeyEntry> find(std::string_view name) const;

  const std::string& path() const { return path_; }

 private:
  /// What tells one version of the file from another. All zeros if there is no regular file.
  struct FileStamp {
    uint64_t device = 0;
    uint64_t inode = 0;
    int64_t size = 0;
    int64_t changed_ns = 0;
    uint32_t mode = 0;

    static FileStamp of(const std::string& path);
    /// File times are coarse, so a file that has just changed may change again and keep its stamp.
    bool is_settled() const;
    bool operator==(const FileStamp&) const = default;
  };

  /// One reading of the file.
  struct Reading {
    FileStamp stamp{};
    /// Whether reading the file again would give the same result as long as its stamp is the same.
    bool settled = false;
    KeyTable keys{};
    Error error{};
  };

  Reading read() const;
  void adopt(Reading reading);
  void reload_while_asked();
  /// If there are none, it marks the reload as ended.
  std::vector<std::weak_ptr<Task>> take_held_tasks();

  const std::string path_;
  const Logger log_;
  bool reloads_ = false;  // A pipe can be read only once.
  /// The CPUs of the thread that opened the file, for the reading thread, which would otherwise
  /// inherit the one CPU of a pinned worker.
  cpu_set_t processors_{};

  mutable std::mutex mutex_;  // Never held while a file is read or a table is freed.
  KeyTable keys_;
  FileStamp stamp_;
  bool settled_ = false;
  bool reloading_ = false;
  std::vector<std::weak_ptr<Task>> held_tasks_;
  std::optional<std::pair<LogLevel, std::string>> outcome_;
};

/// The first that exists, or empty. `paths` is one path, or a list with commas.
std::string first_existing_path(const std::string& paths);

Error missing_key_error(std::string_view path, std::string_view name);

}  // namespace msgr
