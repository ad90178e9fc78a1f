#pragma once

#include <sys/stat.h>

#include <memory>
#include <string>

#include "msg/Error.h"
#include "msg/os/SocketHandle.h"

namespace msgr::monitoring {

/// A listening Unix socket with mode 0600, and its name in the file system.
class SocketFile {
 public:
  /// Takes `path`, in which `$pid` stands for the process id, or the first of `path.1`, `path.2`
  /// and so on that this process does not listen on yet. It replaces a socket that a dead process
  /// left, and no other file.
  static Result<std::unique_ptr<SocketFile>> claim(std::string path);

  SocketFile(SocketHandle listener, size_t number, std::string absolute_path,
             const struct stat& file)
      : listener_(std::move(listener)),
        number_(number),
        path_(std::move(absolute_path)),
        file_(file) {}
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  ~SocketFile() { remove(); }

  int descriptor() const { return listener_.get(); }
  /// The path's suffix, or 0.
  size_t number() const { return number_; }
  /// Removes the file, unless another has taken its place.
  void remove();

 private:
  const SocketHandle listener_;
  const size_t number_;
  std::string path_;
  const struct stat file_;
};

}  // namespace msgr::monitoring
