#include "Files.h"

#include <msg/Error.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>

namespace mini {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<FILE, int (*)(FILE*)>;

void require(bool success, const char* action, const std::string& name) {
  if (const int number = errno; !success) {
    msgr::Error::from_errno(number, action + name).check();
  }
}

File open_file(const std::string& path, const char* mode, const std::string& name) {
  File file(std::fopen(path.c_str(), mode), std::fclose);
  require(file != nullptr, "cannot open ", name);
  return file;
}

void write_all(FILE* file, const msgr::BufferList& data, const std::string& name) {
  for (const msgr::Buffer& piece : data.buffers()) {
    require(std::fwrite(piece.data(), 1, piece.size(), file) == piece.size(), "cannot write ",
            name);
  }
  require(std::fflush(file) == 0, "cannot write ", name);
}

}  // namespace

msgr::BufferList read_file(const std::string& path, size_t limit) {
  const File opened = path == "-" ? File(nullptr, std::fclose) : open_file(path, "rb", path);
  FILE* const file = opened ? opened.get() : stdin;
  const std::string name = opened ? path : "standard input";
  msgr::BufferList data;
  while (std::feof(file) == 0) {
    const msgr::Buffer piece = msgr::Buffer::allocate(size_t{1} << 20);
    const size_t size = std::fread(piece.data(), 1, piece.size(), file);
    require(std::ferror(file) == 0, "cannot read ", name);
    data.append(piece.slice(0, size));
    if (data.size() > limit) {
      throw std::runtime_error(name + " is too large for one message; see ms_max_message_bytes");
    }
  }
  return data;
}

void write_file(const std::string& path, const msgr::BufferList& data) {
  if (path == "-") {
    write_all(stdout, data, "standard output");
    return;
  }
  const fs::file_status old = fs::status(path);
  if (fs::exists(old) && !fs::is_regular_file(old)) {  // Such as a pipe or /dev/null.
    write_all(open_file(path, "wb", path).get(), data, path);
    return;
  }
  const fs::path target = fs::weakly_canonical(path);  // A symbolic link stays one.
  const fs::path draft = target.parent_path() / (".mini-rados." + std::to_string(getpid()));
  const File file = open_file(draft, "wbx", "a new file beside " + path);
  try {
    if (fs::exists(old)) {
      require(access(path.c_str(), W_OK) == 0, "cannot write ", path);
      fs::permissions(draft, old.permissions() & fs::perms::all);
    }
    write_all(file.get(), data, path);
    require(fsync(fileno(file.get())) == 0, "cannot write ", path);
    fs::rename(draft, target);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace mini
