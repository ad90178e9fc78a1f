#include <fmt/core.h>

#include "msg/rpc/Rpc.h"
#include "tools/bench/BenchDriver.h"
#include "tools/common/CallRequests.h"

namespace msgr::tool {
namespace {

/// Each completion makes the next call, on the connection's worker.
class CallDriver final : public BenchDriver {
 public:
  using BenchDriver::BenchDriver;

  Dispatcher& dispatcher() override { return rpc_; }

  void prepare(const ConnectionRef& connection, const Buffer& payload) override {
    BenchDriver::prepare(connection, payload);
    channel_ = rpc_.channel(connection, {.timeout = client_.timeout(), .attempts = 1});
  }

  void start() override {
    connection_->post([this] { make_calls(); });
  }

 private:
  void make_calls() {
    while (may_begin()) {
      const uint64_t number = next_number();
      note_attempt();
      note_begun();
      plan_.verify ? call<EchoCall>(number) : call<SinkCall>(number);
    }
  }

  template <typename Request>
  void call(uint64_t number) {
    channel_->call<NoBody>(
        Request{}, payload_of(number), {},
        [this, number](Result<Reply<NoBody>> reply) { on_reply(number, std::move(reply)); });
  }

  void on_reply(uint64_t number, Result<Reply<NoBody>>&& reply) {
    if (!reply) {
      // Not give_up(): once the connection has closed, this may be another thread.
      return client_.fail(reply.error());
    }
    if (plan_.verify && reply->data != payload_of(number)) {
      return give_up({Errc::corrupt,
                      fmt::format("the reply to call {} differs from the request", number + 1)});
    }
    note_completed(number);
    make_calls();
  }

  // --depth bounds the calls that wait, and they share one payload.
  Rpc rpc_{{.max_waiting_request_bytes = UINT64_MAX}};
  std::optional<Channel> channel_;
};

}  // namespace

std::unique_ptr<BenchDriver> make_call_driver(Client& client, const BenchPlan& plan,
                                              uint64_t count) {
  return std::make_unique<CallDriver>(client, plan, count);
}

}  // namespace msgr::tool
