#pragma once

#include <sys/stat.h>

#include <string>
#include <utility>

#include "msg/auth/Auth.h"
#include "msg/os/Descriptor.h"

namespace msgr {

/// A keyring file for one edit. Other writers wait from lock_and_read() until this is destroyed.
/// Readers take no lock.
class LockedKeyring {
 public:
  enum class Purpose { append, replace };

  /// `action` begins each error.
  LockedKeyring(std::string path, std::string action)
      : path_(std::move(path)), action_(std::move(action)) {}

  /// To append, it creates the file if need be.
  Result<Secret> lock_and_read(Purpose purpose);

  /// The file grows in place, so that it keeps its owner and its links, and no crash can lose a
  /// key. It gets mode 0600. After a failure it is cut back.
  Error append(Bytes text) const;
  /// Renames a new file over the old, so that a reader or a crash finds one or the other whole.
  /// It keeps the owner, the mode, the access list and any symbolic link that leads to it.
  Error replace(Bytes text) const;

  Error refusal(const std::string& reason) const {
    return {Errc::invalid_argument, action_ + ": " + reason};
  }

 private:
  Error fill_replacement(const Descriptor& replacement, Bytes text) const;

  std::string path_;
  std::string action_;
  Descriptor file_;
  struct stat status_{};
};

}  // namespace msgr
