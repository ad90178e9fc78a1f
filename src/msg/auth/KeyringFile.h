#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "msg/Log.h"
#include "msg/auth/KeyTable.h"

namespace msgr {

/// The keys in a file, as they are now. A look-up costs one stat(), and reads the file only if it
/// has changed. While the file is missing, empty or broken, the last good keys stay. Thread-safe.
class KeyringFile {
 public:
  /// `paths` is the option `keyring`.
  static Result<std::shared_ptr<KeyringFile>> open(const std::string& paths, const Logger& log);

  KeyringFile(std::string path, Logger log) : path_(std::move(path)), log_(std::move(log)) {}

  Result<Key> find(std::string_view name);
  /// By the keys that were read last.
  bool holds(std::string_view name) {
    const std::lock_guard lock(mutex_);
    return keys_.contains(name);
  }
  const std::string& path() const { return path_; }

 private:
  /// What tells one version of the file from another. All zeros if there is no regular file.
  struct Stamp {
    uint64_t device = 0;
    uint64_t inode = 0;
    int64_t size = 0;
    int64_t changed_ns = 0;
    uint32_t mode = 0;

    static Stamp of(const std::string& path);
    bool operator==(const Stamp&) const = default;
  };

  Error load(const Stamp& stamp);
  void reload_if_changed();

  const std::string path_;
  const Logger log_;
  bool reloads_ = false;  // A pipe can be read only once.

  std::mutex mutex_;
  KeyTable keys_;
  Stamp stamp_;
  /// File times are coarse, so a file that was read just after one change may get another with
  /// the same stamp.
  bool stamp_settled_ = false;
};

Error missing_key_error(std::string_view path, std::string_view name);

}  // namespace msgr
