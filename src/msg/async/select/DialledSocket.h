#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "msg/async/select/Prober.h"

namespace msgr::selection {

/// Tries the choices in their order, and then TCP. It passes every call on to the socket that it
/// gets. That socket's events go straight to the user, unless a candidate was passed over: then
/// they come through here, since probing must end when the socket does.
class DialledSocket final : public ConnectedSocket, private SocketEvents {
 public:
  DialledSocket(Choices& choices, Worker& worker, const DialOptions& options)
      : choices_(choices), worker_(worker), options_(options) {}

  void start(SocketEvents& events) override;
  void send(BufferList& bytes) override;
  void receive_into(BufferList destination) override;
  void set_receiving(bool receiving) override;
  void shutdown() override;
  void close() override;
  SocketInfo info() const override;
  RemoteMemory* remote_memory() override { return inner_ ? inner_->remote_memory() : nullptr; }
  void on_session_ready(const SessionHints& hints) override;
  void watch_for_better_path() override;

 private:
  void on_connected() override;
  void on_data(Bytes bytes) override { user_->on_data(bytes); }
  void on_placed(size_t size) override { user_->on_placed(size); }
  void on_writable() override { user_->on_writable(); }
  void on_closed(Error reason) override;

  /// The choice that is being tried or is in use. Null for TCP.
  const Choice* current() const;
  std::optional<std::string> reason_to_skip(const Choice& choice) const;
  void try_next();
  void on_dialled(ChannelSetUp::Outcome outcome);
  void use(std::unique_ptr<ConnectedSocket> socket);
  void start_probing();
  void stop_dialling();

  Choices& choices_;
  Worker& worker_;
  const DialOptions options_;
  SocketEvents* user_ = nullptr;
  std::vector<SkippedStack> skipped_;  // One for each of the first choices.
  std::unique_ptr<ChannelDial> dial_;
  std::unique_ptr<ConnectedSocket> inner_;
  std::list<Prober> probers_;
  bool connected_ = false;  // Known only if the events come through here.
  bool wants_better_path_ = false;
  bool closed_ = false;

  // What the user asked for before there was a socket.
  BufferList destination_;
  bool receiving_ = true;
  bool shut_down_ = false;
};

}  // namespace msgr::selection
