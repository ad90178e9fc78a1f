#pragma once

#include <functional>

#include "msg/async/link/Link.h"
#include "msg/async/protocol/Session.h"

namespace msgr {

/// A peer's request for a session, on its way to the connection that must judge it.
struct IncomingDial {
  protocol::Request request;  ///< As it came. Its addresses as they hold here are in `info`.
  ConnectionInfo info;
  AddressList own_addresses;  ///< For the answer to an ident.
  uint64_t accepted_at = 0;
  WorkerSlot* slot = nullptr;
  std::weak_ptr<Greeter> greeter;

  SocketEnds ends() const { return {info.local_socket, info.peer_socket}; }
  /// Any thread. Runs `action` on the greeter's worker, unless the socket has gone by then.
  void reply(Callback<void(Greeter&)> action) const;
};

/// Owns an accepted socket until a connection adopts it, or one that is being sent away. It lives
/// in its worker's lobby, for no longer than `ms_connection_ready_timeout`.
class Greeter final : public std::enable_shared_from_this<Greeter>, private Link::Owner {
 public:
  /// Takes a request to the connection that must judge it, or answers the greeter itself.
  using Router = void (*)(MessengerCore& core, Greeter& greeter, IncomingDial& incoming);

  static void accept(std::shared_ptr<Activity> activity, WorkerSlot& slot,
                     std::unique_ptr<ConnectedSocket> socket, Router router);
  /// Tells the peer why, if it understands that, and closes.
  static void dismiss(LinkPtr link, const Error& reason);
  static void close_all(WorkerSlot& slot);

  Greeter(MessengerCore& core, WorkerSlot& slot) : core_(core), slot_(slot) {}

  // The answers to an IncomingDial.
  LinkPtr hand_over();
  void refuse(const protocol::Refusal& refusal);
  void refuse_for_features(uint64_t missing);
  void send_away(const Error& reason);
  /// Looks for a connection again, since the one that was found has closed.
  void route();
  void close() { hand_over(); }

 private:
  static Greeter& enter(MessengerCore& core, WorkerSlot& slot);

  bool make_way();

  Error on_control(protocol::Tag tag, Bytes payload) override;
  void on_input_done() override;
  void on_link_failed(const Error& reason, bool hopeless) override;

  void on_request(protocol::Request request);
  void log(LogLevel level, std::string_view what, const Error& reason);

  MessengerCore& core_;
  WorkerSlot& slot_;
  std::list<std::shared_ptr<Greeter>>::iterator place_;
  HandshakeLimit::Place turn_;
  LinkPtr link_;
  std::unique_ptr<Timer> deadline_;
  IncomingDial incoming_;
  Router router_ = nullptr;
  unsigned requests_ = 0;
  unsigned frames_heard_ = 0;
  bool dismissed_ = false;
  bool long_ = false;
};

}  // namespace msgr
