#pragma once

#include "msg/Config.h"

namespace msgr {

/// The messenger's options, read once.
struct MessengerSettings {
  const Config config;

  const Duration initial_backoff = config.get_duration("ms_initial_backoff");
  const Duration max_backoff = config.get_duration("ms_max_backoff");
  const Duration ready_timeout = config.get_duration("ms_connection_ready_timeout");
  const Duration idle_timeout = config.get_duration("ms_connection_idle_timeout");
  const Duration heartbeat_timeout = config.get_duration("ms_heartbeat_timeout");
  const bool heartbeat_with_ceph = config.get_bool("ms_heartbeat_with_ceph");
  const Duration standby_timeout = config.get_duration("ms_standby_timeout");
  const Duration receive_stall_timeout = config.get_duration("ms_receive_stall_timeout");
  const Duration send_stall_timeout = config.get_duration("ms_send_stall_timeout");

  const bool bind_before_connect = config.get_bool("ms_bind_before_connect");
  const bool learn_addr_from_peer = config.get_bool("ms_learn_addr_from_peer");
  const bool crc_data = config.get_bool("ms_crc_data");
  const uint64_t aligned_data_bytes = config.get_uint("ms_aligned_data_bytes");

  const uint64_t dispatch_throttle_bytes = config.get_uint("ms_dispatch_throttle_bytes");
  const uint64_t send_queue_bytes = config.get_uint("ms_send_queue_bytes");
  const uint64_t total_send_queue_bytes = config.get_uint("ms_total_send_queue_bytes");
  const uint64_t receive_budget_bytes = config.get_uint("ms_receive_budget_bytes");
  const uint64_t max_message_bytes = config.get_uint("ms_max_message_bytes");
  const uint64_t max_handshake_frame_bytes = config.get_uint("ms_max_handshake_frame_bytes");
  const uint64_t max_handshakes = config.get_uint("ms_max_handshakes");
  const uint64_t max_connections = config.get_uint("ms_max_connections");
  const uint64_t max_standby_sessions = config.get_uint("ms_max_standby_sessions");
};

}  // namespace msgr
