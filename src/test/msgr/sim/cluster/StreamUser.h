#pragma once

#include "test/msgr/sim/oracle/StreamOracle.h"

namespace msgr::sim {

/// The application at one end of a stream, which follows its EndPlan. It acts from inside the
/// completions, or after a pause from another thread. Must outlive the run.
class StreamUser {
 public:
  StreamUser(SimProcess& process, StreamOracle& oracle, EndRecord& end, Stream stream);

  /// Its messenger is gone. It tries the stream once more, and drops it.
  void outlive_messenger();

 private:
  void soon(void (StreamUser::*action)());
  void read();
  void write();
  void close();
  void meet_fate();
  void drop_if_over();
  void drop();

  SimProcess& process_;
  Simulation& simulation_ = process_.network().simulation();
  StreamOracle& oracle_;
  EndRecord& end_;
  std::optional<Stream> stream_;
};

}  // namespace msgr::sim
