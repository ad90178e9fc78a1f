#pragma once

#include <atomic>

#include "msg/Config.h"

namespace msgr {

/// An option that may change at any moment. Reading it costs a plain load.
template <typename T>
class Changing {
 public:
  operator T() const { return value_.load(std::memory_order_relaxed); }
  T get() const { return *this; }
  void operator=(T value) { value_ = value; }  // NOLINT(misc-unconventional-assign-operator)

 private:
  std::atomic<T> value_{};
};

/// The messenger's options, in the form that its parts use.
struct MessengerSettings {
  explicit MessengerSettings(Config first) : at_creation(std::move(first)) { update(at_creation); }

  /// Takes the options that are Option::reconfigurable.
  void update(const Config& config) {
    initial_backoff = config.get_duration("ms_initial_backoff");
    max_backoff = config.get_duration("ms_max_backoff");
    ready_timeout = config.get_duration("ms_connection_ready_timeout");
    idle_timeout = config.get_duration("ms_connection_idle_timeout");
    heartbeat_timeout = config.get_duration("ms_heartbeat_timeout");
    heartbeat_with_ceph = config.get_bool("ms_heartbeat_with_ceph");
    standby_timeout = config.get_duration("ms_standby_timeout");
    receive_stall_timeout = config.get_duration("ms_receive_stall_timeout");
    send_stall_timeout = config.get_duration("ms_send_stall_timeout");
    dispatch_throttle_bytes = config.get_uint("ms_dispatch_throttle_bytes");
    send_queue_bytes = config.get_uint("ms_send_queue_bytes");
    total_send_queue_bytes = config.get_uint("ms_total_send_queue_bytes");
    receive_budget_bytes = config.get_uint("ms_receive_budget_bytes");
    max_message_bytes = config.get_uint("ms_max_message_bytes");
    max_handshake_frame_bytes = config.get_uint("ms_max_handshake_frame_bytes");
    max_handshakes = config.get_uint("ms_max_handshakes");
    max_connections = config.get_uint("ms_max_connections");
    max_standby_sessions = config.get_uint("ms_max_standby_sessions");
  }

  /// Only for options that cannot change.
  const Config at_creation;
  const bool bind_before_connect = at_creation.get_bool("ms_bind_before_connect");
  const bool learn_addr_from_peer = at_creation.get_bool("ms_learn_addr_from_peer");
  const bool crc_data = at_creation.get_bool("ms_crc_data");
  const uint64_t aligned_data_bytes = at_creation.get_uint("ms_aligned_data_bytes");

  Changing<Duration> initial_backoff;
  Changing<Duration> max_backoff;
  Changing<Duration> ready_timeout;
  Changing<Duration> idle_timeout;
  Changing<Duration> heartbeat_timeout;
  Changing<bool> heartbeat_with_ceph;
  Changing<Duration> standby_timeout;
  Changing<Duration> receive_stall_timeout;
  Changing<Duration> send_stall_timeout;

  Changing<uint64_t> dispatch_throttle_bytes;
  Changing<uint64_t> send_queue_bytes;
  Changing<uint64_t> total_send_queue_bytes;
  Changing<uint64_t> receive_budget_bytes;
  Changing<uint64_t> max_message_bytes;
  Changing<uint64_t> max_handshake_frame_bytes;
  Changing<uint64_t> max_handshakes;
  Changing<uint64_t> max_connections;
  Changing<uint64_t> max_standby_sessions;
};

}  // namespace msgr
