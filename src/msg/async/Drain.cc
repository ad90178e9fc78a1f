#include "msg/async/Drain.h"

#include <fmt/core.h>

#include "msg/async/connection/AsyncConnection.h"

namespace msgr {
namespace {

using std::chrono::milliseconds;

/// Before the deadline, for telling the peers why they are cut off.
constexpr Duration kLastWords = milliseconds(100);
/// For peers to close their ends once they have everything, so that they get the reason too.
constexpr Duration kLinger = std::chrono::seconds(1);

}  // namespace

Drain::Drain(std::shared_ptr<Activity> activity, Task shut_down)
    : core_(*activity->core),
      worker_(*core_.slots.front().worker),
      activity_(std::move(activity)),
      shut_down_(std::move(shut_down)),
      began_(worker_.now()) {}

void Drain::run(Duration timeout) {
  worker_.post([self = shared_from_this(), now = worker_.now(), timeout] {
    if (self->activity_) {
      self->set_deadline(now, std::clamp(timeout, Duration(), TimePoint::max() - now));
      if (!self->timer_) {
        self->timer_ = self->worker_.make_timer([self] { self->tick(); });
      }
      self->timer_->set(now);
    }
  });
}

void Drain::set_deadline(TimePoint now, Duration timeout) {
  ends_at_ = std::min(ends_at_, now + timeout);
  // Or a peer that never pauses would have messages acknowledged that there is no time to dispatch.
  stop_taking_at_ = std::min(stop_taking_at_, now + timeout - timeout / 5);
  cut_off_at_ = std::min(cut_off_at_, now + timeout - std::min(timeout / 10, kLastWords));
}

void Drain::tick() {
  const TimePoint now = worker_.now();
  if (!core_.stopping && !is_over(now)) {
    // Seldom after a while, since each round visits every connection.
    const Duration pause =
        std::clamp<Duration>((now - began_) / 16, milliseconds(1), kLastWords / 2);
    return timer_->set(std::min(now + pause, now < cut_off_at_ ? cut_off_at_ : ends_at_));
  }
  std::exchange(shut_down_, {})();
  // The timer cannot go within its own task.
  worker_.post([timer = std::move(timer_), activity = std::move(activity_)] {});
}

bool Drain::is_over(TimePoint now) {
  if (!all_closed_ && stage_ >= Stage::flush && core_.connections.size() == 0) {
    all_closed_ = true;
    ends_at_ = std::min(ends_at_, now + kLinger);
    if (stage_ == Stage::flush) {
      result_ = result_of_flush();
    }
  }
  if (all_closed_) {
    return core_.handshakes == 0 || now >= ends_at_;
  }
  if (now >= cut_off_at_ && stage_ != Stage::cut_off) {
    const size_t left = core_.connections.size();
    result_ = left == 0 ? Error()
                        : Error(Errc::timed_out,
                                fmt::format("the drain ran out of time, and cut off {} "
                                            "connection{}; the log names those that had work",
                                            left, left == 1 ? "" : "s"));
    begin_round(Stage::cut_off);
  } else if (stage_ == Stage::announce && now >= stop_taking_at_) {
    begin_round(Stage::stop_taking);
  } else if (stage_ != Stage::cut_off && round_.expired()) {
    begin_round(next_stage());
  }
  return now >= ends_at_;
}

Drain::Stage Drain::next_stage() {
  // In one round, work may pass from a connection that is yet to be visited to one that has been.
  constexpr int kQuietRounds = 2;
  quiet_rounds_ = findings_->busy.exchange(false) ? 0 : quiet_rounds_ + 1;
  if (quiet_rounds_ < kQuietRounds) {
    return stage_;
  }
  ended_in_time_ = ended_in_time_ || stage_ == Stage::announce;
  return stage_ == Stage::announce ? Stage::stop_taking : Stage::flush;
}

Error Drain::result_of_flush() const {
  if (!ended_in_time_ && findings_->abandoned) {
    return {Errc::timed_out, "the drain ran out of time for calls or streams that were under way"};
  }
  if (findings_->undelivered) {
    return {Errc::connection_lost, "the drain could not deliver all messages, as a peer was away"};
  }
  return {};
}

void Drain::begin_round(Stage stage) {
  if (std::exchange(stage_, stage) != stage) {
    quiet_rounds_ = 0;
  }
  if (stage >= Stage::stop_taking) {
    core_.connections.close();
  }
  const auto round = std::make_shared<DrainRound>(DrainRound{stage, findings_});
  round_ = round;
  for (const AsyncConnection::Ref& connection : core_.connections.all()) {
    connection->drain(round);
  }
}

}  // namespace msgr
