#pragma once

#include <list>
#include <memory>

#include "msg/async/loop/HandshakeLimit.h"
#include "msg/async/select/ChannelSetUp.h"

namespace msgr::selection {

/// The accepted channels of one worker that are being set up, or wait their turn for that. It
/// belongs to that worker.
class AcceptQueue {
 public:
  AcceptQueue(Choices& choices, Worker& worker, const HandshakeLimit::Limits& limits)
      : choices_(choices), worker_(worker), limit_(worker, limits) {}

  /// Gives `events` the socket that comes of `tcp`, if one does.
  void add(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events);
  /// Drops all channels, those that are added later too.
  void close();

 private:
  struct Entry {
    std::unique_ptr<ChannelAccept> set_up;
    HandshakeLimit::Place place;
  };
  using Entries = std::list<Entry>;

  void start(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events);
  bool drop_if_silent(Entries::iterator entry);
  void remove(Entries::iterator entry);
  void log_failure(const SocketAddress& peer, const Error& error) const;

  Choices& choices_;
  Worker& worker_;
  HandshakeLimit limit_;
  Entries entries_;
  bool closed_ = false;
};

}  // namespace msgr::selection
