#pragma once

#include <msg/Messenger.h>
#include <msg/ceph/MonitorClient.h>

#include <nlohmann/json_fwd.hpp>

#include "Messages.h"

namespace mini {

/// What the OSD map says of one OSD.
struct OsdRecord {
  uint32_t epoch = 0;
  Uuid uuid{};
  bool up = false;
  msgr::Address address{};
};

/// Asks the monitors in JSON, which saves decoding the OSD map and running CRUSH. Each method
/// blocks, and throws if it is refused or a question gets no answer within `timeout`.
class Monitors {
 public:
  /// Logs in. The messenger must have started.
  Monitors(msgr::Messenger& messenger, msgr::Duration timeout);

  msgr::MonitorStatus status() const { return client_->status(); }
  /// Throws unless the pool exists, and is of a kind for which locate() tells the whole story.
  void check_pool(const std::string& pool) const;
  Placement locate(const std::string& pool, const std::string& object) const;
  OsdRecord osd(int32_t number) const;

 private:
  nlohmann::json ask(nlohmann::json command) const;

  std::shared_ptr<msgr::MonitorClient> client_;
  msgr::Duration timeout_;
};

}  // namespace mini
