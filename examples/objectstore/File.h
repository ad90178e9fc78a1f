#pragma once

#include <msg/Buffer.h>
#include <sys/stat.h>

#include <filesystem>

namespace objectstore {

/// An open file or folder. Every failure throws, with the path and the cause.
class File {
 public:
  File(std::filesystem::path path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  struct stat status() const;
  void seek(uint64_t offset) const;
  /// Returns the part of `buffer` that it filled, which is all unless the file has ended.
  msgr::Buffer read(const msgr::Buffer& buffer) const;
  void write(msgr::Bytes bytes) const;
  /// Writes whole pages with O_DIRECT, and returns how many bytes that was. It is none if the file
  /// system, the memory's alignment or the file's position rules that out.
  size_t try_write_direct(msgr::Bytes bytes) const;
  void sync() const;
  /// Keeps other processes from locking it too.
  void lock() const;

 private:
  ssize_t checked(ssize_t result, const char* action) const;

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace objectstore
