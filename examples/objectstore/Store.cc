#include "Store.h"

#include <fcntl.h>

#include <cstdlib>

namespace objectstore {
namespace {

std::filesystem::path created(std::filesystem::path folder) {
  std::filesystem::create_directories(folder);
  return folder;
}

void sync_folder(const std::filesystem::path& folder) { File(folder, O_RDONLY).sync(); }

}  // namespace

Store::Store(const std::filesystem::path& folder)
    : objects_(created(folder / "objects")),
      uploads_(created(folder / "uploads")),
      folder_(folder, O_RDONLY) {
  folder_.lock();
  folder_.sync();
  sync_folder(folder / "..");
}

std::filesystem::path Store::upload_path(const Update& update) const {
  return uploads_ / std::to_string(update.upload);
}

std::filesystem::path Store::begun_upload(const Update& update) const {
  std::filesystem::path path = upload_path(update);
  if (!exists(path)) {
    throw std::runtime_error("the upload is gone, as after a restart of the primary; try again");
  }
  return path;
}

void Store::apply(const Update& update, const msgr::BufferList& data, bool repeated) {
  switch (update.step) {
    case Update::Step::write:
      write(update, data.contiguous());  // It arrived in one piece, so this does not copy.
      return;
    case Update::Step::commit:
      commit(update, repeated);
      return;
    case Update::Step::discard:
      std::filesystem::remove(upload_path(update));
      return;
  }
  throw std::runtime_error("the update has an unknown step");
}

void Store::write(const Update& update, const msgr::Buffer& piece) {
  // If a later piece created the file, an upload that was lost would come back with a hole.
  const bool first = update.offset == 0;
  const File file(first ? upload_path(update) : begun_upload(update),
                  O_WRONLY | O_NOFOLLOW | (first ? O_CREAT : 0));
  file.seek(update.offset);
  const size_t direct = file.try_write_direct(piece.bytes());
  direct_bytes_ += direct;
  file.write(piece.bytes().subspan(direct));
  file.sync();
  if (first) {
    sync_folder(uploads_);
  }
}

void Store::commit(const Update& update, bool repeated) const {
  const std::filesystem::path object = objects_ / update.object;
  const bool done_before = repeated && !exists(upload_path(update)) && exists(object);
  if (!done_before) {
    std::filesystem::rename(begun_upload(update), object);
  }
  sync_folder(objects_);
}

msgr::Reply<Piece> Store::read(const Read& read, msgr::Messenger& messenger) const {
  const File file(objects_ / read.object, O_RDONLY | O_NOFOLLOW);
  const struct stat status = file.status();
  const uint64_t size = status.st_size;
  // Inode numbers are reused, so the time is part of the version.
  const uint64_t written_ns = status.st_mtim.tv_sec * 1'000'000'000ULL + status.st_mtim.tv_nsec;
  const Piece piece{.object_bytes = size, .version = (status.st_ino << 32U) ^ written_ns};
  if (read.offset >= size) {
    return {piece};
  }
  file.seek(read.offset);
  return {piece,
          file.read(messenger.allocate(std::min<uint64_t>(kPieceBytes, size - read.offset)))};
}

std::vector<uint64_t> Store::uploads() const {
  std::vector<uint64_t> numbers;
  for (const auto& entry : std::filesystem::directory_iterator(uploads_)) {
    numbers.push_back(std::strtoull(entry.path().filename().c_str(), nullptr, 10));
  }
  return numbers;
}

}  // namespace objectstore
