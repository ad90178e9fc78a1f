#include "Transfer.h"

#include <fcntl.h>

#include <queue>
#include <random>

#include "File.h"
#include "Progress.h"

namespace objectstore {
namespace {

uint64_t random_number() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

/// Waits for the oldest call, and throws if it failed.
template <typename Body>
msgr::Reply<Body> next_reply(std::queue<Answer<Body>>& in_flight) {
  Answer<Body> oldest = std::move(in_flight.front());
  in_flight.pop();
  return oldest.get().value();
}

void download(Client& client, const std::string& object, const File& file) {
  // The first piece tells how many more there are.
  msgr::Reply<Piece> piece = client.call<Piece>(Read{object, 0}).get().value();
  const auto [size, version] = piece.body;
  Progress progress("get " + object, size);
  std::queue<Answer<Piece>> in_flight;
  for (uint64_t asked = kPieceBytes, done = 0;; piece = next_reply(in_flight)) {
    if (piece.body.version != version ||
        piece.data.size() != std::min<uint64_t>(kPieceBytes, size - done)) {
      throw std::runtime_error("the object was replaced while it was being read; try again");
    }
    for (; asked < size && in_flight.size() < kPiecesInFlight; asked += kPieceBytes) {
      in_flight.push(client.call<Piece>(Read{object, asked}));
    }
    file.write(piece.data.contiguous().bytes());
    progress.show(done += piece.data.size());
    if (done == size) {
      progress.finish(done, *client.connection());
      return;
    }
  }
}

}  // namespace

void put(Client& client, const std::string& object, const std::filesystem::path& source) {
  const File file(source, O_RDONLY);
  Progress progress("put " + object, file.status().st_size);
  Update update{Update::Step::write, object, random_number()};
  std::queue<Answer<Done>> in_flight;
  bool ended = false;
  for (uint64_t synced = 0; !ended || !in_flight.empty();) {
    if (ended || in_flight.size() == kPiecesInFlight) {
      next_reply(in_flight);
      progress.show(synced = std::min(synced + kPieceBytes, update.offset));
      continue;
    }
    const msgr::Buffer piece = file.read(client.allocate_piece());
    ended = piece.size() < kPieceBytes;
    if (!piece.empty() || update.offset == 0) {
      in_flight.push(client.call<Done>(update, piece));
      update.offset += piece.size();
    }
  }
  update.step = Update::Step::commit;
  client.call<Done>(update).get().value();
  progress.finish(update.offset, *client.connection());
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
