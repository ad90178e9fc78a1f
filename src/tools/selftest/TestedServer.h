#pragma once

#include <memory>
#include <mutex>

#include "tools/common/PortCounters.h"
#include "tools/selftest/CheckedTraffic.h"

namespace msgr::tool {

/// The selftest's connection to `msgr serve`, for the main thread. Each call waits for its result,
/// within the client's timeout. After a failure it is of no more use.
class TestedServer final : private Dispatcher {
 public:
  /// Totals since the server started.
  struct Status {
    uint64_t copied_bytes = 0;
    PortCounters retransmissions{};
  };

  TestedServer(const CommonArguments& common, const ClientArguments& arguments, size_t bulk_bytes);

  /// Returns the server's release. Fails if it is not `msgr serve`.
  Result<std::string> connect();
  /// Release 0.1 does not answer this.
  Result<Status> status();
  /// What the step needs and should not be timed for.
  Error prepare(const Step& step);
  /// Adds what was done to `totals`, even if it fails.
  Error run(const Step& step, TimePoint until, CheckedTraffic::Totals& totals);

  const Client& client() const { return client_; }

 private:
  bool ms_can_fast_dispatch(const MessageHeader& /*header*/) const override { return true; }
  void ms_fast_dispatch(MessagePtr reply) override;
  void ms_handle_send_room(const ConnectionRef& connection) override;

  /// Returns the reply's front.
  Result<Buffer> ask(uint16_t type, const Buffer& front = {});
  Error send_question(uint16_t type, const Buffer& front = {});
  Result<Buffer> await_answer();
  Error run_traffic(const Step& step, TimePoint until, CheckedTraffic::Totals& totals);
  Error reconnect();

  ConnectionRef connection_;
  StepMemory memory_;
  std::shared_ptr<CheckedTraffic> traffic_;  // The worker's.

  std::mutex mutex_;
  std::optional<uint16_t> asked_type_;
  std::optional<Buffer> answer_;

  Client client_;  // Last, so that it stops the callbacks before the rest goes.
};

}  // namespace msgr::tool
