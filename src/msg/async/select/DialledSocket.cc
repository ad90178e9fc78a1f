#include "msg/async/select/DialledSocket.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <optional>
#include <span>
#include <utility>

#include "msg/async/select/Prober.h"

namespace msgr::selection {
namespace {

class DialledSocket final : public ConnectedSocket, private SocketEvents {
 public:
  DialledSocket(Choices& choices, Worker& worker, const DialOptions& options)
      : choices_(choices), worker_(worker), options_(options) {}

  void start(SocketEvents& events) override {
    user_ = &events;
    if (!closed_) {
      try_next();
    }
  }

  void send(BufferList& bytes) override {
    if (inner_) {
      inner_->send(bytes);
    }
  }

  void receive_into(BufferList destination) override {
    if (inner_) {
      inner_->receive_into(std::move(destination));
    } else if (!closed_) {
      destination_ = std::move(destination);
    }
  }

  void set_receiving(bool receiving) override {
    receiving_ = receiving;
    if (inner_) {
      inner_->set_receiving(receiving);
    }
  }

  void shutdown() override {
    shut_down_ = true;
    if (inner_) {
      inner_->shutdown();
    }
  }

  void close() override {
    stop_dialling();
    destination_.clear();
    if (inner_) {
      inner_->close();
    }
  }

  SocketInfo info() const override {
    SocketInfo info = inner_ ? inner_->info() : SocketInfo{.peer = options_.peer};
    info.skipped_stacks = skipped_;
    info.stack_reason = current() == nullptr ? summarise(skipped_) : "";
    return info;
  }

  RemoteMemory* remote_memory() override { return inner_ ? inner_->remote_memory() : nullptr; }

  void on_session_ready(const SessionHints& hints) override {
    if (inner_) {
      inner_->on_session_ready(hints);
    }
  }

  void mark_section(uint64_t offset, size_t size) override {
    if (inner_) {
      inner_->mark_section(offset, size);
    }
  }

  Buffer section_memory(uint64_t offset, size_t size) override {
    return inner_ ? inner_->section_memory(offset, size) : Buffer();
  }

  void watch_for_better_path() override {
    if (!std::exchange(wants_better_path_, true) && inner_ && !closed_) {
      start_probing();
    }
  }

 private:
  void on_connected() override { user_->on_connected(); }
  void on_data(Bytes bytes) override { user_->on_data(bytes); }
  void on_placed(size_t size) override { user_->on_placed(size); }
  void on_writable() override { user_->on_writable(); }
  void on_better_path() override { user_->on_better_path(); }
  void on_closed(Error reason) override {
    stop_dialling();
    user_->on_closed(std::move(reason));
  }

  std::span<const Choice> passed_over() const { return {choices_.list.data(), skipped_.size()}; }

  /// The choice that is being tried or is in use. Null for TCP.
  const Choice* current() const {
    return skipped_.size() < choices_.list.size() ? &choices_.list[skipped_.size()] : nullptr;
  }

  std::optional<std::string> reason_to_skip(const Choice& choice) const {
    if (choice.candidate == nullptr) {
      return choice.why_unavailable;
    }
    if (auto detour = choice.history->detour(options_.peer, worker_.now())) {
      return std::move(detour->reason);
    }
    if (const Error error = choice.candidate->check_host()) {
      choice.history->host_unfit(error);
      return error.message();
    }
    const Error error = choice.candidate->check_peer(options_.peer, {});
    return error ? std::optional(error.message()) : std::nullopt;
  }

  void try_next() {
    while (const Choice* choice = current()) {
      std::optional<std::string> reason =
          choices_.falls_back ? reason_to_skip(*choice) : std::nullopt;
      if (!reason) {
        dial_ = std::make_unique<ChannelDial>(
            choices_, worker_, *choice, options_, false,
            [this](ChannelSetUp::Outcome outcome) { on_dialled(std::move(outcome)); });
        return;
      }
      skipped_.push_back({choice->name, *std::move(reason)});
    }
    use(choices_.tcp->connect(worker_, options_));
  }

  void on_dialled(ChannelSetUp::Outcome outcome) {
    dial_.reset();
    const Choice& choice = choices_.list[skipped_.size()];
    Error& error = outcome.error;
    if (!outcome.socket && !error) {
      error = {Errc::io_error,
               "the dial of " + choice.name + " gave neither a socket nor an error"};
    }
    if (outcome.socket) {
      if (choice.history) {
        choice.history->set_up_worked(options_.peer);
      }
      use(std::move(outcome.socket));
    } else if (choices_.falls_back && outcome.reached_peer) {
      choice.history->set_up_failed(options_.peer, error, worker_.now());
      skipped_.push_back({choice.name, error.message()});
      try_next();
    } else {
      if (error.code() == Errc::stack_mismatch) {
        error = {error.code(),
                 fmt::format("{}, and ms_type here is {}; use async+auto, or the same "
                             "ms_type at both ends",
                             error.message(), choice.name)};
      }
      close();
      user_->on_closed(std::move(error));
    }
  }

  void use(std::unique_ptr<ConnectedSocket> socket) {
    inner_ = std::move(socket);
    // Probing must end when the socket does. If there can be none, events need not come this way.
    const bool may_probe = std::ranges::any_of(passed_over(), &Choice::candidate);
    inner_->start(may_probe ? *this : *user_);
    inner_->set_receiving(receiving_);
    if (!destination_.empty()) {
      inner_->receive_into(std::move(destination_));
    }
    if (shut_down_) {
      inner_->shutdown();
    }
    if (wants_better_path_) {
      start_probing();
    }
  }

  void start_probing() {
    inner_->watch_for_better_path();
    for (const Choice& choice : passed_over()) {
      if (choice.candidate != nullptr) {
        probers_.emplace_back(choices_, worker_, choice, options_, *inner_, *user_);
      }
    }
  }

  void stop_dialling() {
    closed_ = true;
    dial_.reset();
    probers_.clear();
  }

  Choices& choices_;
  Worker& worker_;
  const DialOptions options_;
  SocketEvents* user_ = nullptr;
  std::vector<SkippedStack> skipped_;  // One for each of the first choices.
  std::unique_ptr<ChannelDial> dial_;
  std::unique_ptr<ConnectedSocket> inner_;
  std::list<Prober> probers_;
  bool closed_ = false;

  // What the user asked for, perhaps before there was a socket.
  BufferList destination_;
  bool receiving_ = true;
  bool shut_down_ = false;
  bool wants_better_path_ = false;
};

}  // namespace

std::unique_ptr<ConnectedSocket> make_dialled_socket(Choices& choices, Worker& worker,
                                                     const DialOptions& options) {
  return std::make_unique<DialledSocket>(choices, worker, options);
}

}  // namespace msgr::selection
