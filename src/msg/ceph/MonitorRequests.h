#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "msg/ceph/MonitorClient.h"

namespace msgr::ceph {

/// Something that waits for the monitors. Only a command's reply has more than an error.
struct MonitorRequest {
  enum class Kind { login, renewal, command };

  Kind kind = Kind::command;
  uint64_t id = 0;  ///< A command's tid.
  std::string json{};
  MonitorCommandOptions options{};
  Callback<void(MonitorReply)> done{};
  TimePoint deadline{};
};

/// The requests that wait, oldest first. Each leaves before it is completed, so that it completes
/// once.
class MonitorRequests {
 public:
  using Kind = MonitorRequest::Kind;

  const MonitorRequest& add(MonitorRequest request) {
    deadlines_.emplace(request.deadline, request.id);
    ++counts_[request.kind];
    const uint64_t id = request.id;
    return by_id_.emplace(id, std::move(request)).first->second;
  }

  /// Does nothing if the request has been completed.
  void complete(uint64_t id, MonitorReply reply) {
    if (auto node = by_id_.extract(id)) {
      deadlines_.erase({node.mapped().deadline, id});
      --counts_[node.mapped().kind];
      if (node.mapped().done) {
        node.mapped().done(std::move(reply));
      }
    }
  }

  void complete_all(std::optional<Kind> kind, const Error& error) {
    for (const uint64_t id : ids(kind)) {
      complete(id, {.error = error});
    }
  }

  /// Of one kind, or of all.
  std::vector<uint64_t> ids(std::optional<Kind> kind) const {
    std::vector<uint64_t> found;
    for (const auto& [id, request] : by_id_) {
      if (!kind || request.kind == kind) {
        found.push_back(id);
      }
    }
    return found;
  }

  const MonitorRequest* find(uint64_t id) const {
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : &found->second;
  }
  /// The one whose deadline comes first; null if there is none.
  const MonitorRequest* most_urgent() const {
    return deadlines_.empty() ? nullptr : find(deadlines_.begin()->second);
  }
  size_t count(Kind kind) const { return counts_.contains(kind) ? counts_.at(kind) : 0; }

 private:
  std::map<uint64_t, MonitorRequest> by_id_;
  std::set<std::pair<TimePoint, uint64_t>> deadlines_;
  std::map<Kind, size_t> counts_;
};

}  // namespace msgr::ceph
