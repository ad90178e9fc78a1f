#pragma once

#include <msg/Messenger.h>

#include <atomic>
#include <vector>

#include "File.h"
#include "Messages.h"

namespace objectstore {

/// One daemon's data folder: `objects/NAME` for each object, and `uploads/NUMBER` for each put in
/// progress. Calls block on the disk and throw if it fails. Threads may work on different objects.
class Store {
 public:
  explicit Store(const std::filesystem::path& folder);

  /// Returns once the change would survive a power cut. If `repeated`, it may be made already.
  void apply(const Update& update, const msgr::BufferList& data, bool repeated);
  /// The reply to `read`, in memory that `messenger` sends without a copy.
  msgr::Reply<Piece> read(const Read& read, msgr::Messenger& messenger) const;

  std::vector<uint64_t> uploads() const;
  uint64_t direct_bytes() const { return direct_bytes_; }

 private:
  void write(const Update& update, const msgr::Buffer& piece);
  void commit(const Update& update, bool repeated) const;
  std::filesystem::path upload_path(const Update& update) const;
  std::filesystem::path begun_upload(const Update& update) const;

  const std::filesystem::path objects_;
  const std::filesystem::path uploads_;
  const File folder_;
  std::atomic<uint64_t> direct_bytes_ = 0;
};

}  // namespace objectstore
