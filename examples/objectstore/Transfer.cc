#include "Transfer.h"

#include <fcntl.h>

#include <random>

#include "File.h"
#include "Progress.h"

namespace objectstore {
namespace {

uint64_t random_number() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

void download(Client& client, const std::string& object, const File& file) {
  // The first piece tells how many more there are.
  client.send(msgr::make_message(Read{object, 0}));
  Client::Answer piece = client.receive();
  const Reply first = piece.reply;
  Progress progress("get " + object, first.object_bytes);
  for (uint64_t asked = kPieceBytes, done = 0;; piece = client.receive()) {
    if (piece.reply.version != first.version ||
        piece.data.size() != std::min<uint64_t>(kPieceBytes, first.object_bytes - done)) {
      throw std::runtime_error("the object was replaced while it was being read; try again");
    }
    for (; asked < first.object_bytes && client.in_flight() < kPiecesInFlight;
         asked += kPieceBytes) {
      client.send(msgr::make_message(Read{object, asked}));
    }
    file.write(piece.data.bytes());
    progress.show(done += piece.data.size());
    if (done == first.object_bytes) {
      progress.finish(done, client.connection());
      return;
    }
  }
}

}  // namespace

void put(Client& client, const std::string& object, const std::filesystem::path& source) {
  const File file(source, O_RDONLY);
  Progress progress("put " + object, file.status().st_size);
  Update update{Update::Step::write, object, random_number()};
  bool ended = false;
  for (uint64_t synced = 0; !ended || client.in_flight() > 0;) {
    if (ended || client.in_flight() == kPiecesInFlight) {
      client.receive();
      progress.show(synced = std::min(synced + kPieceBytes, update.offset));
      continue;
    }
    const msgr::Buffer piece = file.read(client.allocate_piece());
    ended = piece.size() < kPieceBytes;
    if (!piece.empty() || update.offset == 0) {
      client.send(msgr::make_message(update, piece));
      update.offset += piece.size();
    }
  }
  update.step = Update::Step::commit;
  client.send(msgr::make_message(update));
  client.receive();
  progress.finish(update.offset, client.connection());
}

void get(Client& client, const std::string& object, const std::filesystem::path& target) {
  namespace fs = std::filesystem;
  const fs::file_status old = fs::status(target);
  if (exists(old) && !is_regular_file(old)) {
    download(client, object, File(target, O_WRONLY));  // A pipe or a device is not to be replaced.
    return;
  }
  const fs::path resolved = weakly_canonical(target);
  const fs::path partial = resolved.parent_path() / (".partial-" + std::to_string(random_number()));
  const File file(partial, O_WRONLY | O_CREAT | O_EXCL);
  try {
    if (exists(old)) {
      permissions(partial, old.permissions() & fs::perms::all);
    }
    download(client, object, file);
    file.sync();
    rename(partial, resolved);
  } catch (...) {
    remove(partial);
    throw;
  }
}

}  // namespace objectstore
