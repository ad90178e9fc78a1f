#pragma once

#include "msg/async/core/DrainRound.h"
#include "msg/async/core/MessengerCore.h"

namespace msgr {

/// Takes all of a messenger's connections through the stages of a drain together, since work that
/// came on one may need another. It runs on the first worker, and keeps the messenger from
/// stopping.
class Drain : public std::enable_shared_from_this<Drain> {
 public:
  /// `shut_down` runs at the end, on that worker.
  Drain(std::shared_ptr<Activity> activity, Task shut_down);

  /// Any thread. A later call can only bring the end forward.
  void run(Duration timeout);
  /// Once the messenger has stopped.
  const Error& result() const { return result_; }

 private:
  using Stage = DrainRound::Stage;

  void set_deadline(TimePoint now, Duration timeout);
  void tick();
  bool is_over(TimePoint now);
  Stage next_stage();
  Error result_of_flush() const;
  void begin_round(Stage stage);

  MessengerCore& core_;
  Worker& worker_;
  std::shared_ptr<Activity> activity_;  // Null once it is over.
  Task shut_down_;
  std::unique_ptr<Timer> timer_;  // Keeps us alive.
  TimePoint began_;
  TimePoint stop_taking_at_ = TimePoint::max();
  TimePoint cut_off_at_ = TimePoint::max();
  TimePoint ends_at_ = TimePoint::max();
  Stage stage_ = Stage::announce;
  std::weak_ptr<DrainRound> round_;
  const std::shared_ptr<DrainRound::Findings> findings_ = std::make_shared<DrainRound::Findings>();
  int quiet_rounds_ = 0;
  bool ended_in_time_ = false;  // The first stage.
  bool all_closed_ = false;
  Error result_{Errc::closed, "shutdown() cut the drain short"};
};

}  // namespace msgr
