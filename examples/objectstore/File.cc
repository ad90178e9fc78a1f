#include "File.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <system_error>

namespace objectstore {

File::File(std::filesystem::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  checked(descriptor_, "cannot open ");
}

File::~File() { close(descriptor_); }

ssize_t File::checked(ssize_t result, const char* action) const {
  if (const int number = errno; result < 0) {
    throw std::system_error(number, std::generic_category(), action + path_.string());
  }
  return result;
}

struct stat File::status() const {
  struct stat status{};
  checked(fstat(descriptor_, &status), "cannot examine ");
  return status;
}

void File::seek(uint64_t offset) const {
  checked(lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET), "cannot seek in ");
}

msgr::Buffer File::read(const msgr::Buffer& buffer) const {
  size_t filled = 0;
  for (ssize_t count = 1; count > 0 && filled < buffer.size(); filled += count) {
    count = checked(::read(descriptor_, buffer.data() + filled, buffer.size() - filled),
                    "cannot read ");
  }
  return buffer.slice(0, filled);
}

void File::write(msgr::Bytes bytes) const {
  while (!bytes.empty()) {
    bytes =
        bytes.subspan(checked(::write(descriptor_, bytes.data(), bytes.size()), "cannot write "));
  }
}

size_t File::try_write_direct(msgr::Bytes bytes) const {
  const size_t size = bytes.size() - bytes.size() % msgr::kPageBytes;
  if (size == 0 || fcntl(descriptor_, F_SETFL, O_DIRECT) != 0) {
    return 0;
  }
  const ssize_t count = ::write(descriptor_, bytes.data(), size);
  const size_t written = count < 0 && errno == EINVAL ? 0 : checked(count, "cannot write ");
  checked(fcntl(descriptor_, F_SETFL, 0), "cannot write ");
  return written;
}

void File::sync() const { checked(fsync(descriptor_), "cannot sync "); }

void File::lock() const {
  checked(flock(descriptor_, LOCK_EX | LOCK_NB), "another process may be using ");
}

}  // namespace objectstore
