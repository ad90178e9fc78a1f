#pragma once

#include <memory>
#include <mutex>

#include "msg/ceph/Authorizer.h"
#include "msg/ceph/MonitorClient.h"

namespace msgr::ceph {

/// The latest value of something that one thread sets and others read.
template <typename T>
class Latest {
 public:
  T get() const {
    const std::lock_guard lock(mutex_);
    return value_;
  }
  void set(T value) {
    const std::lock_guard lock(mutex_);
    std::swap(value_, value);
  }

 private:
  mutable std::mutex mutex_;
  T value_{};
};

/// What the monitors have given us. It stays while none of them can be reached.
struct Credentials {
  /// Null before the first login.
  Latest<std::shared_ptr<const Login>> login;
  /// Null until a daemon that listens has fetched them.
  Latest<std::shared_ptr<const RotatingKeys>> rotating_keys;
  Latest<MonitorStatus> status;
};

}  // namespace msgr::ceph
