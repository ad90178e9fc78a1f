#include "msg/async/select/AcceptQueue.h"

namespace msgr::selection {

void AcceptQueue::add(std::unique_ptr<ConnectedSocket> tcp, std::shared_ptr<AcceptEvents> events) {
  if (closed_) {
    return;
  }
  Task task = [this, tcp = std::move(tcp), events = std::move(events)]() mutable {
    start(std::move(tcp), std::move(events));
  };
  if (!limit_.start_in_turn(std::move(task))) {
    choices_.log.write(LogLevel::warning,
                       "closed a socket: too many wait for their hello to be read "
                       "(ms_max_connections, ulimit -n)");
  }
}

void AcceptQueue::start(std::unique_ptr<ConnectedSocket> tcp,
                        std::shared_ptr<AcceptEvents> events) {
  const auto entry = entries_.emplace(entries_.end());
  entry->place = limit_.enter([this, entry] { return drop_if_silent(entry); });
  auto done = [this, entry, peer = tcp->info().peer,
               events = std::move(events)](ChannelSetUp::Outcome outcome) {
    remove(entry);
    if (outcome.socket) {
      events->on_accepted(worker_, std::move(outcome.socket));
    } else if (outcome.error) {
      log_failure(peer, outcome.error);
    }
  };
  entry->set_up =
      std::make_unique<ChannelAccept>(choices_, worker_, std::move(tcp), std::move(done));
}

bool AcceptQueue::drop_if_silent(Entries::iterator entry) {
  if (!entry->set_up->awaits_hello()) {
    return false;
  }
  choices_.log.write(LogLevel::warning,
                     "dropped a socket that sends no hello while others wait (ms_max_handshakes)");
  remove(entry);
  return true;
}

void AcceptQueue::remove(Entries::iterator entry) {
  limit_.leave(entry->place);
  entries_.erase(entry);
}

void AcceptQueue::log_failure(const SocketAddress& peer, const Error& error) const {
  // Where there is a fallback, the dialler takes it, and logs the reason itself.
  const bool routine = choices_.falls_back || error.code() == Errc::connection_lost;
  choices_.log.write(routine ? LogLevel::debug : LogLevel::warning,
                     "no connection from " + peer.to_string() + ": " + error.message());
}

void AcceptQueue::close() {
  closed_ = true;
  limit_.close();
  entries_.clear();
}

}  // namespace msgr::selection
