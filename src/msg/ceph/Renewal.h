#pragma once

#include "msg/Message.h"
#include "msg/auth/KeyringFile.h"
#include "msg/ceph/Credentials.h"

namespace msgr::ceph {

/// The services whose tickets a login asks for.
inline constexpr uint32_t kTicketServices = static_cast<uint32_t>(EntityType::osd) |
                                            static_cast<uint32_t>(EntityType::mds) |
                                            static_cast<uint32_t>(EntityType::mgr);

/// Keeps the Credentials fresh over a session with a monitor: it logs in again for new tickets,
/// and a daemon then asks for its rotating keys. It has no I/O and no clock.
class Renewal {
 public:
  /// The next request, or null once the renewal is over. An error ends the session.
  using Step = Result<MessagePtr>;

  Renewal(Credentials& credentials, std::shared_ptr<KeyringFile> keyring, std::string name,
          bool needs_rotating_keys)
      : credentials_(credentials),
        keyring_(std::move(keyring)),
        name_(std::move(name)),
        needs_rotating_keys_(needs_rotating_keys) {}

  /// A handshake has brought these tickets.
  Step on_login(Login login);
  Step begin(TimePoint now);
  Step on_reply(Bytes front);
  void abandon() { stage_ = Stage::idle; }

  bool is_under_way() const { return stage_ != Stage::idle; }
  /// Brings the next one forward, but not to the same moment for all clients.
  void hasten(TimePoint now);
  /// Before half the life of the shortest ticket is over. Rotating keys change as often as tickets
  /// expire, and the next is handed out in advance, so this is in time for them too.
  TimePoint due_at() const;
  /// The soonest that anyone may have another, which bounds what peers can make us ask.
  TimePoint allowed_at() const;

 private:
  enum class Stage { idle, tickets, rotating_keys };

  Step take_tickets(Bytes answer, const Key& key);
  Duration shortest_validity() const;
  /// Our own share of `span`, which spreads the clients of a cluster over it.
  Duration share_of(Duration span) const;

  Credentials& credentials_;
  const std::shared_ptr<KeyringFile> keyring_;
  const std::string name_;
  const bool needs_rotating_keys_;

  Stage stage_ = Stage::idle;
  std::shared_ptr<const Login> login_;
  TimePoint asked_at_;
  TimePoint hastened_to_ = TimePoint::max();
};

}  // namespace msgr::ceph
