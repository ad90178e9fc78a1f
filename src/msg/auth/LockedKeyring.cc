#include "msg/auth/LockedKeyring.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <vector>

#include "msg/Log.h"
#include "msg/auth/KeyTable.h"

namespace msgr {
namespace {

bool write_and_sync(const Descriptor& file, Bytes text) {
  ssize_t count = 0;
  while (!text.empty() && (count = ::write(file.get(), text.data(), text.size())) > 0) {
    text = text.subspan(static_cast<size_t>(count));
  }
  return text.empty() && ::fsync(file.get()) == 0;
}

/// Leaves `to` with the same value as `from`, or with none if that has none.
bool copy_attribute(const Descriptor& from, const Descriptor& to, const char* name) {
  const auto value_in = [name](const Descriptor& file) {
    std::vector<char> value(XATTR_SIZE_MAX);
    const ssize_t size = ::fgetxattr(file.get(), name, value.data(), value.size());
    value.resize(size < 0 ? 0 : static_cast<size_t>(size));
    return value;
  };
  const std::vector<char> value = value_in(from);
  if (value == value_in(to)) {
    return true;
  }
  return (value.empty() ? ::fremovexattr(to.get(), name)
                        : ::fsetxattr(to.get(), name, value.data(), value.size(), 0)) == 0;
}

}  // namespace

Result<Secret> LockedKeyring::lock_and_read(Purpose purpose) {
  const int flags = purpose == Purpose::append ? O_RDWR | O_CREAT | O_APPEND : O_RDONLY;
  // The writer that we waited for may have replaced the file, and then our lock is on the old one.
  for (bool replaced = true; replaced;) {
    file_ = Descriptor(::open(path_.c_str(), flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0600));
    struct stat named{};
    if (!file_ || TEMP_FAILURE_RETRY(::flock(file_.get(), LOCK_EX)) != 0 ||
        ::fstat(file_.get(), &status_) != 0 || ::stat(path_.c_str(), &named) != 0) {
      return Error::from_errno(errno, action_);
    }
    replaced = named.st_ino != status_.st_ino;
  }
  if (!S_ISREG(status_.st_mode) || std::cmp_greater(status_.st_size, kMaxKeyringBytes)) {
    return refusal(fmt::format("a keyring is a regular file of at most {} MiB; name another",
                               kMaxKeyringBytes >> 20U));
  }
  Secret text(static_cast<size_t>(status_.st_size));
  const ssize_t count = ::pread(file_.get(), text.mutable_bytes().data(), text.size(), 0);
  if (count != status_.st_size) {
    return Error::from_errno(count < 0 ? errno : EIO, action_);
  }
  return text;
}

Error LockedKeyring::append(Bytes text) const {
  if (::fchmod(file_.get(), 0600) != 0) {
    return Error::from_errno(errno, action_);
  }
  if (write_and_sync(file_, text)) {
    return {};
  }
  Error error = Error::from_errno(errno, action_);
  if (::ftruncate(file_.get(), status_.st_size) != 0) {
    return {error.code(), error.message() + "; remove the unfinished section at its end"};
  }
  return error;
}

Error LockedKeyring::replace(Bytes text) const {
  if (status_.st_nlink > 1) {
    return refusal("its other hard links would keep the old keys; make them symbolic links");
  }
  std::error_code failure;
  const std::filesystem::path target = std::filesystem::canonical(path_, failure);
  if (failure) {
    return Error::from_errno(failure.value(), action_);
  }
  // The lock makes a fixed name safe, and so what a crash left behind goes at the next edit.
  const std::string draft = target.string() + ".msgr-new";
  ::unlink(draft.c_str());
  const Descriptor replacement(
      ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!replacement) {
    return Error::from_errno(errno, action_ + ": cannot create " + printable(draft));
  }
  Error error = fill_replacement(replacement, text);
  if (!error && ::rename(draft.c_str(), target.c_str()) != 0) {
    error = errno == EBUSY ? refusal("the file is a mount point; mount its folder instead")
                           : Error::from_errno(errno, action_);
  }
  if (error) {
    ::unlink(draft.c_str());
    return error;
  }
  // Otherwise a power cut could take this host back a step while the others go on.
  const Descriptor folder(::open(target.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (!folder || ::fsync(folder.get()) != 0) {
    return Error::from_errno(errno, printable(path_) + " has changed, but may not be on disk yet");
  }
  return {};
}

Error LockedKeyring::fill_replacement(const Descriptor& replacement, Bytes text) const {
  // A daemon that could not read the new file would go on with the old keys.
  if (::fchown(replacement.get(), status_.st_uid, status_.st_gid) != 0 ||
      !copy_attribute(file_, replacement, "system.posix_acl_access") ||
      !copy_attribute(file_, replacement, "security.selinux") ||
      ::fchmod(replacement.get(), status_.st_mode & ALLPERMS) != 0) {
    return Error::from_errno(errno, action_ + ": cannot keep its owner and permissions");
  }
  return write_and_sync(replacement, text) ? Error() : Error::from_errno(errno, action_);
}

}  // namespace msgr
