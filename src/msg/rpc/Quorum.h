#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "msg/rpc/Channel.h"

namespace msgr {

template <ReplyBody Body>
struct QuorumResult {
  /// Empty if enough calls succeeded. Otherwise it has the code of the call that ruled that out.
  Error error{};
  /// One for each call, in the order in which they were added. A call that had not completed has
  /// `Errc::cancelled`, and may have run.
  std::vector<Result<Reply<Body>>> replies{};
};

template <ReplyBody Body>
struct QuorumOptions {
  /// Says whether a reply counts, such as a vote that was granted. If empty, every reply does.
  Callback<bool(const Body&)> counts{};
  /// If false, the calls that the result did not need go on, and their replies are dropped.
  bool cancel_rest = true;
};

/// Makes several calls, and waits until enough of them have succeeded, or too many have failed:
///
///     Quorum<Written> quorum(2);
///     for (const Channel& replica : replicas) quorum.add(replica, Write{...}, data);
///     std::move(quorum).start([](QuorumResult<Written> result) { ... });
template <ReplyBody Body>
class Quorum {
 public:
  explicit Quorum(size_t needed, QuorumOptions<Body> options = {})
      : tally_(std::make_shared<Tally>()) {
    tally_->needed = needed;
    tally_->options = std::move(options);
  }
  Quorum(Quorum&&) noexcept = default;
  Quorum& operator=(Quorum&&) noexcept = default;
  ~Quorum() = default;

  /// Nothing is sent before start().
  template <MessageBody Request>
  void add(const Channel& channel, Request request, BufferList data = {},
           const CallOptions& options = {}) {
    tally_->channels.push_back(channel);
    calls_.emplace_back([channel, request = std::move(request), data = std::move(data),
                         options](OnReply on_reply) mutable {
      return channel.call<Body>(request, std::move(data), options, std::move(on_reply));
    });
  }

  /// `done(QuorumResult<Body>)` runs once, like a call's, and may be a completion token. If no call
  /// is needed, or more than were added, none is made, and it runs before start() returns.
  template <typename Done>
  auto start(Done&& done) && {
    return detail::start_with_token<QuorumResult<Body>>(
        [tally = std::move(tally_), calls = std::move(calls_)](auto report) {
          tally->begin(calls, std::move(report));
          return [tally] { tally->cancel_calls(); };
        },
        std::forward<Done>(done));
  }

 private:
  using OnReply = Callback<void(Result<Reply<Body>>)>;
  using Calls = std::vector<Callback<CallId(OnReply)>>;

  /// The calls may complete on different workers.
  struct Tally : std::enable_shared_from_this<Tally> {
    void begin(const Calls& calls, Callback<void(QuorumResult<Body>)> report) {
      result.replies.reserve(calls.size());
      while (result.replies.size() < calls.size()) {
        result.replies.emplace_back(Error(Errc::cancelled, "the quorum did not wait for it"));
      }
      if (needed > calls.size()) {
        result.error = {Errc::invalid_argument, shortfall() + " were added", Error::Ran::no};
      }
      if (needed == 0 || result.error) {
        return report(std::move(result));
      }
      done = std::move(report);
      for (size_t index = 0; index < calls.size(); ++index) {
        const CallId id =
            calls[index]([self = this->shared_from_this(), index](Result<Reply<Body>> reply) {
              self->count(index, std::move(reply));
            });
        std::unique_lock lock(mutex);
        ids.push_back(id);
        if (cancelled) {
          lock.unlock();
          channels[index].cancel(id);
        }
      }
    }

    void count(size_t index, Result<Reply<Body>> reply) {
      std::unique_lock lock(mutex);
      if (!done) {
        return;
      }
      const bool counts = reply && (!options.counts || options.counts(reply->body));
      ++(counts ? successes : failures);
      if (failures > channels.size() - needed) {
        const Error cause =
            reply ? Error(Errc::application, "a reply did not count") : reply.error();
        result.error = {cause.code(), shortfall() + " were made, and " + std::to_string(failures) +
                                          " failed; the last: " + cause.message()};
      }
      result.replies[index] = std::move(reply);
      if (successes < needed && !result.error) {
        return;
      }
      const auto report = std::move(done);
      lock.unlock();
      if (options.cancel_rest) {
        cancel_calls();
      }
      report(std::move(result));
    }

    void cancel_calls() {
      std::unique_lock lock(mutex);
      cancelled = true;
      const std::vector<CallId> begun = ids;
      lock.unlock();
      for (size_t index = 0; index < begun.size(); ++index) {
        channels[index].cancel(begun[index]);
      }
    }

    std::string shortfall() const {
      return "the quorum needs " + std::to_string(needed) + " calls to succeed, but " +
             std::to_string(channels.size());
    }

    size_t needed = 0;
    QuorumOptions<Body> options;
    std::vector<Channel> channels;

    std::mutex mutex;
    std::vector<CallId> ids;
    size_t successes = 0;
    size_t failures = 0;
    bool cancelled = false;
    QuorumResult<Body> result;
    Callback<void(QuorumResult<Body>)> done;  // Empty once it has been reported.
  };

  std::shared_ptr<Tally> tally_;
  Calls calls_;
};

}  // namespace msgr
