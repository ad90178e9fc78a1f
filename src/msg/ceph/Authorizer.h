#pragma once

// What cephx peers exchange when the acceptor is not a monitor.

#include <chrono>
#include <map>
#include <string>

#include "msg/auth/cephx/CephxLogin.h"

namespace msgr::ceph {

/// The keys under which the monitors seal the tickets for one type of daemon, by their secret id.
using RotatingKeys = std::map<uint64_t, Key>;

/// The sealed part of an authorizer.
struct Proof {
  uint64_t nonce = 0;
  /// One more than the acceptor's challenge, once there has been one.
  std::optional<uint64_t> answer{};
};

/// A dialler's ticket, and its proof that it holds the ticket's session key. The views point into
/// the bytes that were decoded.
struct Authorizer {
  uint64_t global_id = 0;
  uint32_t service = 0;
  uint64_t secret_id = 0;
  Bytes sealed_ticket{};
  Bytes sealed_proof{};
};

/// What the monitors say in a ticket.
struct TicketContents {
  uint32_t name_type = 0;
  std::string name_id{};
  uint64_t global_id = 0;
  std::chrono::system_clock::time_point expires{};
  std::string caps{};
  Key session_key{};
};

Result<std::string> encode_authorizer(uint64_t global_id, EntityType service, const Ticket& ticket,
                                      const Proof& proof);
Result<Authorizer> decode_authorizer(Bytes bytes);

// Each of these gives nothing if the key is wrong or the bytes are damaged.
std::optional<TicketContents> open_ticket(const Authorizer& authorizer, const RotatingKeys& keys);
std::optional<Proof> open_proof(const Authorizer& authorizer, const Key& session_key);

Result<std::string> seal_challenge(const Key& session_key, uint64_t challenge);
std::optional<uint64_t> open_challenge(const Key& session_key, Bytes bytes);

/// The acceptor's last word, which shows that it could read the ticket. `secret` is empty in crc
/// mode.
Result<std::string> seal_acceptance(const Key& session_key, uint64_t nonce, const Secret& secret);
/// Gives the secret, unless the bytes answer another nonce.
std::optional<Secret> open_acceptance(const Key& session_key, uint64_t nonce, Bytes bytes);

}  // namespace msgr::ceph
