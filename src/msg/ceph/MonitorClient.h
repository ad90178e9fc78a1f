#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "msg/Address.h"
#include "msg/Buffer.h"
#include "msg/CompletionToken.h"
#include "msg/Time.h"

namespace msgr {

struct MonitorStatus {
  /// What the monitors call this messenger; 0 before the first login. It is the number by which
  /// daemons know a client. It changes only if the monitors have forgotten the old one.
  uint64_t global_id = 0;
  /// The cluster's id, as Ceph's messages hold it.
  std::array<uint8_t, 16> fsid{};
  /// The monitor that is in use; empty while there is none.
  AddressList monitor_addresses{};
  /// Why there is none.
  Error last_error{};
};

struct MonitorCommandOptions {
  Duration timeout = std::chrono::seconds(30);
  /// What `ceph -i FILE` would send.
  BufferList input{};
};

struct MonitorReply {
  /// Set if no monitor answered, or if `result` is negative.
  Error error{};
  /// The monitor's code: a negative errno, such as -ENOENT, if the command failed there.
  int32_t result = 0;
  /// The monitor's remark, which `ceph` prints to standard error.
  std::string text{};
  BufferList output{};
};

/// A messenger's session with the monitors of a Ceph cluster; see Messenger::monitor_client() and
/// docs/ceph.md. Any thread may call it, and nothing blocks. It may outlive its messenger, and then
/// fails with `Errc::closed`.
///
/// `token` is a callback, or a completion token such as as_future. The callback runs exactly once:
/// on a worker or, if the messenger is not running, in the caller.
class MSGR_API MonitorClient {
 public:
  MonitorClient(const MonitorClient&) = delete;
  MonitorClient& operator=(const MonitorClient&) = delete;
  virtual ~MonitorClient() = default;

  /// Gives a `Result<MonitorStatus>` once there is a session with a monitor, and a daemon has the
  /// keys to check tickets. It fails at once if the monitors refuse our key. Nothing needs this
  /// call, since dials and commands wait for the login themselves.
  template <typename Token>
  auto log_in(Duration timeout, Token&& token) {
    return detail::start_with_token<Result<MonitorStatus>>(
        [this, timeout](Callback<void(Result<MonitorStatus>)> done) {
          return start_login(timeout, std::move(done));
        },
        std::forward<Token>(token));
  }

  /// Runs a command such as `{"prefix": "status", "format": "json"}`, and gives a MonitorReply. If
  /// the monitor is lost first, the command goes to the next one, so it may run twice.
  template <typename Token>
  auto command(std::string json, MonitorCommandOptions options, Token&& token) {
    return detail::start_with_token<MonitorReply>(
        [this, json = std::move(json),
         options = std::move(options)](Callback<void(MonitorReply)> done) mutable {
          return start_command(std::move(json), std::move(options), std::move(done));
        },
        std::forward<Token>(token));
  }
  template <typename Token>
  auto command(std::string json, Token&& token) {
    return command(std::move(json), {}, std::forward<Token>(token));
  }

  virtual MonitorStatus status() const = 0;

 protected:
  MonitorClient() = default;

  // Each returns a task that cancels it.
  virtual Task start_login(Duration timeout, Callback<void(Result<MonitorStatus>)> done) = 0;
  virtual Task start_command(std::string json, MonitorCommandOptions options,
                             Callback<void(MonitorReply)> done) = 0;
};

}  // namespace msgr
