#pragma once

#include <mutex>

#include "msg/ceph/Authorizer.h"
#include "test/msgr/auth/Fixtures.h"

namespace msgr::test {

inline std::string text_of(const Encoder& out) { return std::string(as_text(out.bytes())); }

/// What the monitors of one cluster know together, and the bytes that they write. It shares no
/// encoder with the library. Thread-safe.
class Authority {
 public:
  /// Every key of the cluster has this type. The names are `client.a`, `client.b`, `osd.1`, `osd.2`
  /// and `mds.x`.
  explicit Authority(uint16_t key_type = kKeyTypeAes);

  /// A keyring with the key of `name` alone.
  std::string keyring_of(const std::string& name) const;
  /// Only `client.b` has none.
  static std::string caps_of(const std::string& name, EntityType service);

  Ticket issue(const std::string& name, uint64_t global_id, EntityType service, Duration validity);
  ceph::RotatingKeys rotating_keys(EntityType service);

  /// Replaces the rotating keys: with new ids, or with the same ones again.
  void replace_rotating_keys(bool keep_ids);
  /// No ticket that has been issued keeps a global id from now on.
  void forget_global_ids();
  void set_validity(Duration validity);

  struct Session {
    std::string name{};
    uint64_t global_id = 0;
    uint64_t challenge = 0;
    Key session_key{};
  };
  /// The answer to a login or to its renewal; nothing if it is refused. It fills in `session`.
  std::optional<std::string> log_in(Session& session, Bytes request,
                                    const Secret& connection_secret);
  std::string rotating_keys_for(const Session& session, EntityType service);
  size_t logins() const;

 private:
  Key new_key() const { return *random_key(key_type_); }

  const uint16_t key_type_;
  Keyrings files_;
  KeyTable keys_;

  mutable std::recursive_mutex mutex_;
  Duration validity_ = std::chrono::hours(1);
  uint64_t current_id_ = 2;
  std::map<EntityType, ceph::RotatingKeys> rotating_;
  std::map<std::string, Session> auth_tickets_;
  uint64_t last_global_id_ = 4096;
  size_t logins_ = 0;
};

}  // namespace msgr::test
