#pragma once

#include "msg/Messenger.h"
#include "msg/async/connection/NamedPeer.h"
#include "msg/async/connection/SessionOwner.h"
#include "msg/async/connection/SessionParties.h"
#include "msg/async/connection/Status.h"
#include "msg/async/link/Greeter.h"

namespace msgr {

/// Whether any of them is a v2 address with a port.
bool has_diallable(const AddressList& addresses);

/// Makes one dial at a time: opens a socket, asks the peer for a new session or the old one, and
/// follows its answers until the socket is ready. The connection's worker owns it.
class Dialler final : private Link::Owner {
 public:
  Dialler(SessionOwner& owner, MessengerCore& core, Status& status, protocol::Session& session,
          SessionParties& parties)
      : owner_(owner), core_(core), status_(status), session_(session), parties_(parties) {}

  /// Before the first dial.
  void set_options(const ConnectOptions& options, const std::optional<HostName>& host);
  bool by_name() const { return named_ != nullptr; }
  /// The name has an address that this round of dials has not tried.
  bool has_untried_address() const { return named_ && named_->has_untried_address(); }
  /// Empty unless the dial waits for a name server.
  Error pending_lookup() const;
  bool anonymous() const { return anonymous_; }

  /// After a failed dial, it moves on to the peer's next address.
  void dial(std::shared_ptr<Activity> activity, WorkerSlot& slot, bool after_failure);
  bool is_dialling() const { return link_ || (named_ && named_->is_searching()); }
  /// Whether `incoming` is the far end of this dial, which has reached our own messenger.
  bool has_reached(const IncomingDial& incoming) const;
  void close();

 private:
  void on_authenticated() override;
  Error on_control(protocol::Tag tag, Bytes payload) override;
  void on_link_failed(const Error& reason, bool hopeless) override;
  void open_socket(std::shared_ptr<Activity> activity, WorkerSlot& slot);
  AddressList addresses_to_claim();
  uint64_t features_to_offer() const;
  Error explained(const Error& reason) const;
  void send_request();
  void hand_over(const ConnectionInfo& peer);
  Error on_server_ident(const protocol::ServerIdent& ident);

  SessionOwner& owner_;
  MessengerCore& core_;
  Status& status_;
  protocol::Session& session_;
  SessionParties& parties_;

  std::optional<SocketAddress> source_;
  bool anonymous_ = false;
  uint32_t anonymous_nonce_ = 0;
  std::unique_ptr<NamedPeer> named_;
  Address target_;

  // Of the dial in progress.
  LinkPtr link_;
  uint64_t socket_id_ = 0;
  unsigned requests_ = 0;
  bool after_failure_ = false;
};

}  // namespace msgr
