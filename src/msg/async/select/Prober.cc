#include "msg/async/select/Prober.h"

#include <algorithm>

namespace msgr::selection {
namespace {

/// In retry intervals: the wait after the candidate's own checks have ruled the peer out.
constexpr int kRecheckWait = 8;

}  // namespace

Prober::Prober(Choices& choices, Worker& worker, const Choice& choice, const DialOptions& options,
               const ConnectedSocket& connection, SocketEvents& user)
    : choices_(choices),
      worker_(worker),
      choice_(choice),
      options_(options),
      connection_(connection),
      user_(user),
      timer_(worker.make_timer([this] { probe(); })) {
  schedule(choice_.traits.retry_interval);
}

void Prober::schedule(Duration least_wait) {
  const TimePoint now = worker_.now();
  const auto detour = choice_.history->detour(options_.peer, now);
  // The jitter keeps the peers of a daemon from all probing it at once.
  const Duration jitter = least_wait * static_cast<int>(worker_.random() % 256) / 1024;
  timer_->set(std::max(now + least_wait, detour ? detour->until : now) + jitter);
}

void Prober::probe() {
  Candidate& candidate = *choice_.candidate;
  if (choice_.history->detour(options_.peer, worker_.now())) {
    schedule(choice_.traits.retry_interval);
  } else if (candidate.check_host() ||
             candidate.check_peer(options_.peer, connection_.info().local)) {
    schedule(choice_.traits.retry_interval * kRecheckWait);
  } else {
    dial_ = std::make_unique<ChannelDial>(
        choices_, worker_, choice_, options_, true,
        [this](ChannelSetUp::Outcome outcome) { on_probed(std::move(outcome)); });
  }
}

void Prober::on_probed(ChannelSetUp::Outcome outcome) {
  dial_.reset();
  if (outcome.error) {
    choice_.history->set_up_failed(options_.peer, outcome.error, worker_.now());
    schedule(choice_.traits.retry_interval);
    return;
  }
  outcome.socket.reset();
  user_.on_better_path();
}

}  // namespace msgr::selection
